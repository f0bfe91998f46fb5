#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_ROUTER_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_ROUTER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/batch.h"
#include "core/tile_set.h"
#include "server/coordinator/placement/histogram_state.h"

namespace binfleet {

class RowPartitioner;

// What one task has for one histogram on one worker.
struct WorkerPayload {
  WorkerId worker = 0;
  TileSet tiles;  // That the changes touch.
  std::vector<worker_pb::Change> changes;
  std::string frames;  // The same for the archive, made just before the commit.
};

// Rows that have been binned, with `width` weights each.
struct BinnedRows {
  std::span<const uint64_t> cells;  // For each weight; kDropped for none.
  uint64_t end = 0;                 // No cell reaches it.
  size_t width = 1;
  Column weight;
  Column sample;  // For each row.
};

// Sorts one task's data for one histogram into payloads: by bin range if it is sharded, and batch
// by batch if it is replicated. Cell numbers are the fleet's.
class BatchRouter {
 public:
  explicit BatchRouter(HistogramState& histogram);
  BatchRouter(const BatchRouter&) = delete;
  BatchRouter& operator=(const BatchRouter&) = delete;
  ~BatchRouter();

  // Comes before each batch.
  absl::Status StartBatch();

  // For a replicated histogram alone. `blocks` are those that the events touch.
  absl::Status Route(const Events& events, std::span<const uint64_t> blocks);
  absl::Status Route(const BinnedRows& rows);
  absl::Status Route(const Sums& sums);

  const HistogramState& histogram() const { return histogram_; }
  // Completes them, which takes a moment after rows.
  std::vector<WorkerPayload>& payloads();
  uint64_t bytes() const;

  // Makes the owners of its ranges, or its replicas, final.
  void Commit() { histogram_.ranges.Commit(claimed_); }

 private:
  friend class RowPartitioner;

  using Slot = uint32_t;  // A position in payloads_.
  static constexpr Slot kNowhere = ~Slot{0};

  Slot SlotOfWorker(WorkerId worker);
  // Claims the tile's range, if need be.
  absl::StatusOr<Slot> SlotOfTile(uint64_t tile);
  void Add(Slot slot, worker_pb::Change change);

  HistogramState& histogram_;
  const Layout& layout_;
  std::vector<WorkerPayload> payloads_;
  uint64_t bytes_ = 0;
  std::optional<WorkerTable::Entry> replica_;  // That takes the present batch.
  Slot replica_slot_ = kNowhere;
  absl::flat_hash_map<uint64_t, Slot> slot_of_range_;
  std::vector<uint64_t> claimed_;           // The ranges's seats.
  std::unique_ptr<RowPartitioner> dealer_;  // Once there are rows.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_ROUTER_H_
