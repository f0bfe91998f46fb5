#include "server/coordinator/ingest/worker_payloads.h"

#include <algorithm>

#include "core/bytes.h"
#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// A claim's entries here, in the assigner and in its colocation, with their tables' slack.
constexpr uint64_t kClaimBytes = 160;

}  // namespace

absl::StatusOr<WorkerTable::Entry> WorkerPayloads::NextReplica() {
  BF_ASSIGN_OR_RETURN(WorkerTable::Entry replica, histogram_.ranges.ClaimReplica());
  claimed_.push_back(replica.worker->id());
  BF_ASSIGN_OR_RETURN(replica_, SlotOfWorker(replica.worker->id()));
  return replica;
}

absl::StatusOr<WorkerPayloads::Slot> WorkerPayloads::SlotOfWorker(WorkerId worker) {
  const auto found = std::ranges::find(payloads_, worker, &WorkerPayload::worker);
  if (found != payloads_.end()) return found - payloads_.begin();
  const absl::StatusOr<WorkerTable::Entry> entry = histogram_.ranges.workers().Find(worker);
  if (!entry.ok()) {
    return absl::UnavailableError(absl::StrCat("worker ", worker, " left during the task"));
  }
  max_tiles_.push_back(entry->budget() / histogram_.layout->tile_bytes());
  payloads_.push_back({.worker = worker});
  return payloads_.size() - 1;
}

absl::StatusOr<WorkerPayloads::Slot> WorkerPayloads::SlotOfTile(uint64_t tile) {
  if (replica_) return *replica_;
  const uint64_t range = histogram_.ranges.RangeOf(tile);
  if (const auto found = slot_of_range_.find(range); found != slot_of_range_.end()) {
    return found->second;
  }
  BF_RETURN_IF_ERROR(CheckFit());
  BF_ASSIGN_OR_RETURN(const WorkerId owner, histogram_.ranges.ClaimRange(range));
  claimed_.push_back(range);
  BF_ASSIGN_OR_RETURN(const Slot slot, SlotOfWorker(owner));
  return slot_of_range_[range] = slot;
}

void WorkerPayloads::Add(Slot slot, worker_pb::Change change) {
  change.set_histogram(histogram_.index);
  change_bytes_ += Footprint(*payloads_[slot].changes.emplace_back(Pack(change)));
}

absl::Status WorkerPayloads::CheckFit() {
  for (Slot slot = 0; slot < payloads_.size(); ++slot) {
    const TileSet& tiles = payloads_[slot].tiles;
    if (tiles.CountAtLeast() <= max_tiles_[slot]) continue;
    cannot_fit_ = true;
    BF_ASSIGN_OR_RETURN(const WorkerTable::Entry entry,
                        histogram_.ranges.workers().Find(payloads_[slot].worker));
    const uint64_t bytes = tiles.Count() * histogram_.layout->tile_bytes();
    return DoesNotFit(entry, "at least " + FormatBytes(bytes));
  }
  return absl::OkStatus();
}

uint64_t WorkerPayloads::bookkeeping_bytes() const {
  uint64_t bytes = claimed_.size() * kClaimBytes;
  for (const WorkerPayload& payload : payloads_) {
    bytes += payload.tiles.memory_bytes() + payload.changes.capacity() * sizeof(Packet);
  }
  return bytes;
}

}  // namespace binfleet
