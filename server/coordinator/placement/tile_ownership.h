#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "core/tile_set.h"
#include "server/coordinator/delivery/delivery_queues.h"
#include "server/coordinator/ingest/batch_router.h"

namespace binfleet {

// Which worker has which tiles of one book. It keeps the workers's budgets and the journal in step
// with that. On an error nothing has changed. Not thread-safe.
class Shares {
 public:
  // A worker has a share of a histogram once it has tiles.
  struct Share {
    TileSet tiles;
    uint64_t bytes = 0;
  };

  Shares(BookNumber book, size_t histograms, WorkerTable& workers, Journal& journal)
      : book_(book), workers_(workers), journal_(journal), shares_(histograms) {}

  void Restore(HistogramState& histogram, const stored_pb::Commit::Share& share);
  void Restore(const Progress& progress) { latest_[progress.worker] = progress.last; }

  const std::map<WorkerId, Share>& Of(uint32_t histogram) const { return shares_[histogram]; }

  // The book's last change for each worker.
  const std::map<WorkerId, LogPosition>& latest() const { return latest_; }

  // Reserves the tiles that the routers' payloads need, and appends them with the entry.
  absl::Status Deliver(stored_pb::Entry& entry, std::span<BatchRouter* const> routers,
                       Deliveries deliveries = {});

  // As BookState's. A share that is closed stays charged, since a read may hold that change back.
  absl::Status Move(BatchRouter& router, WorkerId from, worker_pb::Change change);
  void RefundClosed(WorkerId worker);

  // Returns whether the worker had a share.
  bool Forget(WorkerId worker);

  // Appends the entry that removes the book, and frees all its memory.
  absl::StatusOr<uint64_t> Drop(stored_pb::Entry entry);

 private:
  void Add(worker_pb::Change change, Delivery& delivery) const;

  const BookNumber book_;
  WorkerTable& workers_;
  Journal& journal_;
  std::vector<std::map<WorkerId, Share>> shares_;
  std::map<WorkerId, LogPosition> latest_;
  std::map<WorkerId, uint64_t> closed_bytes_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_TILE_OWNERSHIP_H_
