#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_WORKER_PAYLOADS_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_WORKER_PAYLOADS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/tile_set.h"
#include "server/coordinator/placement/histogram_state.h"

namespace binfleet {

// What one task has for one histogram on one worker.
struct WorkerPayload {
  WorkerId worker = 0;
  TileSet tiles;  // That the changes touch.
  // Serialized, without their book and position. The log and the call to the worker share these
  // bytes. One that has been spilled to disk is null.
  std::vector<Packet> changes;
};

// One task's payloads for one histogram, and its claims on the ranges or replicas that they go to.
class WorkerPayloads {
 public:
  using Slot = uint32_t;  // A position in all().

  explicit WorkerPayloads(HistogramState& histogram) : histogram_(histogram) {}
  WorkerPayloads(const WorkerPayloads&) = delete;
  WorkerPayloads& operator=(const WorkerPayloads&) = delete;
  ~WorkerPayloads() { histogram_.ranges.Release(claimed_); }

  // For a replicated histogram: claims the replica that takes all tiles until the next call.
  absl::StatusOr<WorkerTable::Entry> NextReplica();
  // Claims the tile's range, if need be.
  absl::StatusOr<Slot> SlotOfTile(uint64_t tile);

  TileSet& tiles(Slot slot) { return payloads_[slot].tiles; }
  void Add(Slot slot, worker_pb::Change change);

  // Fails as soon as it is certain that some worker could never hold its tiles. Their numbers
  // would otherwise take more memory here than the rows do.
  absl::Status CheckFit();
  bool cannot_fit() const { return cannot_fit_; }

  const HistogramState& histogram() const { return histogram_; }
  std::span<WorkerPayload> all() { return payloads_; }

  uint64_t change_bytes() const { return change_bytes_; }  // Spilled or not.
  uint64_t bookkeeping_bytes() const;

  // Makes its assignments final.
  void Commit() { histogram_.ranges.Commit(claimed_); }

 private:
  absl::StatusOr<Slot> SlotOfWorker(WorkerId worker);

  HistogramState& histogram_;
  std::vector<WorkerPayload> payloads_;
  std::vector<uint64_t> max_tiles_;  // For each payload: what its worker's whole budget holds.
  std::optional<Slot> replica_;
  absl::flat_hash_map<uint64_t, Slot> slot_of_range_;
  std::vector<uint64_t> claimed_;  // The assigner's units.
  uint64_t change_bytes_ = 0;
  bool cannot_fit_ = false;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_WORKER_PAYLOADS_H_
