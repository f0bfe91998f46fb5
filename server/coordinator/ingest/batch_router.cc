#include "server/coordinator/ingest/batch_router.h"

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "server/coordinator/ingest/row_partitioner.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

void Append(Run run, std::span<const Word> words, worker_pb::Sums& sums) {
  AppendBytes(words, *sums.mutable_words());
  std::string& runs = *sums.mutable_runs();
  if (!runs.empty()) {
    Run& last = *reinterpret_cast<Run*>(&runs[runs.size() - sizeof(Run)]);
    if (last.first + last.count == run.first) {
      last.count += run.count;
      return;
    }
  }
  AppendBytes(std::span(&run, 1), runs);
}

}  // namespace

BatchRouter::BatchRouter(HistogramState& histogram)
    : histogram_(histogram), layout_(*histogram.layout) {}

BatchRouter::~BatchRouter() { histogram_.ranges.Release(claimed_); }

absl::Status BatchRouter::StartBatch() {
  if (histogram_.placement == Placement::kReplicated) {
    if (dealer_ != nullptr) dealer_->Flush();
    BF_ASSIGN_OR_RETURN(replica_, histogram_.ranges.ClaimReplica());
    claimed_.push_back(replica_->member->id());
    replica_slot_ = SlotOfWorker(replica_->member->id());
  }
  return absl::OkStatus();
}

BatchRouter::Slot BatchRouter::SlotOfWorker(WorkerId worker) {
  const auto found = std::ranges::find(payloads_, worker, &WorkerPayload::worker);
  if (found != payloads_.end()) return found - payloads_.begin();
  payloads_.push_back({.worker = worker});
  return payloads_.size() - 1;
}

absl::StatusOr<BatchRouter::Slot> BatchRouter::SlotOfTile(uint64_t tile) {
  if (replica_) return replica_slot_;
  const uint64_t range = histogram_.ranges.RangeOf(tile);
  if (const auto found = slot_of_range_.find(range); found != slot_of_range_.end()) {
    return found->second;
  }
  BF_ASSIGN_OR_RETURN(const WorkerId owner, histogram_.ranges.ClaimRange(range));
  claimed_.push_back(range);
  return slot_of_range_[range] = SlotOfWorker(owner);
}

std::vector<WorkerPayload>& BatchRouter::payloads() {
  if (dealer_ != nullptr) dealer_->Flush();
  return payloads_;
}

uint64_t BatchRouter::bytes() const { return bytes_ + (dealer_ == nullptr ? 0 : dealer_->bytes()); }

void BatchRouter::Add(Slot slot, worker_pb::Change change) {
  change.set_histogram(histogram_.index);
  bytes_ += Footprint(change);
  payloads_[slot].changes.push_back(std::move(change));
}

absl::Status BatchRouter::Route(const Events& events, std::span<const uint64_t> blocks) {
  // Only the worker will know where the rows land, so it needs their blocks whole.
  const uint64_t cells = layout_.cells_per_block();
  if (blocks.size() * cells > replica_->budget() / layout_.cell_bytes()) {
    const double bytes =
        static_cast<double>(blocks.size() * cells) * static_cast<double>(layout_.cell_bytes());
    return absl::ResourceExhaustedError(absl::StrCat(
        "the task does not fit in memory: a replica takes ", FormatBytes(bytes), ", and ",
        replica_->member->Describe(), " holds ", FormatBytes(replica_->budget())));
  }
  for (const uint64_t block : blocks) {
    payloads_[replica_slot_].tiles.InsertCells({block * cells, cells}, layout_.tile_shift());
  }
  worker_pb::Change change;
  *change.mutable_events() = ToProto(events);
  Add(replica_slot_, std::move(change));
  return absl::OkStatus();
}

absl::Status BatchRouter::Route(const BinnedRows& rows) {
  if (dealer_ == nullptr) dealer_ = std::make_unique<RowPartitioner>(*this);
  return dealer_->Deal(rows);
}

absl::Status BatchRouter::Route(const Sums& sums) {
  std::vector<worker_pb::Change> changes;
  std::span<const Word> rest = sums.words;
  for (Run run : sums.runs) {
    while (run.count > 0) {
      const uint64_t tile = run.first >> layout_.tile_shift();
      const Run part = {run.first,
                        std::min(run.count, ((tile + 1) << layout_.tile_shift()) - run.first)};
      const std::span<const Word> words = rest.first(part.count * layout_.cell_words());
      rest = rest.subspan(words.size());
      run = {run.first + part.count, run.count - part.count};
      if (IsEmpty(words.data(), words.size())) continue;  // Zeros must not cost a tile.
      BF_ASSIGN_OR_RETURN(const Slot slot, SlotOfTile(tile));
      payloads_[slot].tiles.Insert(tile);
      changes.resize(payloads_.size());
      Append(part, words, *changes[slot].mutable_sums());
    }
  }
  for (Slot slot = 0; slot < changes.size(); ++slot) {
    if (changes[slot].has_sums()) Add(slot, std::move(changes[slot]));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
