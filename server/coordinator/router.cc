#include "server/coordinator/router.h"

#include <algorithm>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "proto/column_codec.h"

namespace binfleet {
namespace {

// Deals value(i) out to the array of slots[i], for every i that has one.
template <typename T, typename Value>
void Deal(std::span<const uint32_t> slots, std::span<const size_t> counts,
          std::span<v1::Array* const> arrays, const Value& value) {
  std::vector<T*> next(arrays.size());
  for (size_t slot = 0; slot < arrays.size(); ++slot) {
    next[slot] = static_cast<T*>(GrowArray(TypeOf<T>(), counts[slot], *arrays[slot]));
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] < next.size()) *next[slots[i]]++ = static_cast<T>(value(i));
  }
}

// Each value of `column` belongs to `repeat` entries.
void DealColumn(const Column& column, size_t repeat, std::span<const uint32_t> slots,
                std::span<const size_t> counts, std::span<v1::Column* const> messages) {
  if (!column.is_array()) {
    for (v1::Column* message : messages) SetColumn(column, *message);
    return;
  }
  std::vector<v1::Array*> arrays;
  for (v1::Column* message : messages) arrays.push_back(message->mutable_array());
  VisitType(column.type, [&](auto zero) {
    using T = decltype(zero);
    const auto* values = static_cast<const T*>(column.data);
    Deal<T>(slots, counts, arrays, [=](size_t i) { return values[repeat == 1 ? i : i / repeat]; });
  });
}

std::vector<wire::Change> Partition(const BinnedRows& rows, std::span<const uint32_t> slots,
                                    std::span<const size_t> counts, uint64_t highest_cell) {
  std::vector<wire::Change> changes(counts.size());
  std::vector<v1::Array*> cells;
  std::vector<v1::Column*> weights;
  std::vector<v1::Column*> samples;
  for (wire::Change& change : changes) {
    cells.push_back(change.mutable_entries()->mutable_cells());
    weights.push_back(change.mutable_entries()->mutable_weight());
    samples.push_back(change.mutable_entries()->mutable_sample());
  }
  const auto cell = [&rows](size_t i) { return rows.cells[i]; };
  if (highest_cell <= UINT32_MAX) {
    Deal<uint32_t>(slots, counts, cells, cell);
  } else {
    Deal<uint64_t>(slots, counts, cells, cell);
  }
  DealColumn(rows.weight, 1, slots, counts, weights);
  DealColumn(rows.sample, rows.width, slots, counts, samples);
  return changes;
}

void Append(Run run, std::span<const Word> words, wire::Sums& sums) {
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

Router::Router(KeptHistogram& histogram) : histogram_(histogram), layout_(*histogram.layout) {}

Router::~Router() { histogram_.placer.Release(claimed_); }

absl::Status Router::StartBatch() {
  if (histogram_.placement == Placement::kReplicated) {
    BF_ASSIGN_OR_RETURN(replica_, histogram_.placer.ClaimReplica());
    claimed_.push_back(replica_->member->id());
    replica_slot_ = SlotOfWorker(replica_->member->id());
  }
  return absl::OkStatus();
}

Router::Slot Router::SlotOfWorker(WorkerId worker) {
  const auto found = std::ranges::find(parcels_, worker, &Parcel::worker);
  if (found != parcels_.end()) return found - parcels_.begin();
  parcels_.push_back({.worker = worker});
  return parcels_.size() - 1;
}

absl::StatusOr<Router::Slot> Router::ClaimRange(uint64_t range) {
  BF_ASSIGN_OR_RETURN(const WorkerId owner, histogram_.placer.ClaimRange(range));
  claimed_.push_back(range);
  return slot_of_range_[range] = SlotOfWorker(owner);
}

inline absl::Status Router::Touch(uint64_t tile, Slot& slot) {
  if (replica_) {
    slot = replica_slot_;
  } else {
    const uint64_t range = tile >> (histogram_.placer.range_shift() - layout_.tile_shift());
    if (const auto found = slot_of_range_.find(range); found != slot_of_range_.end()) {
      slot = found->second;
    } else {
      BF_ASSIGN_OR_RETURN(slot, ClaimRange(range));
    }
  }
  parcels_[slot].tiles.Insert(tile);
  return absl::OkStatus();
}

void Router::Add(Slot slot, wire::Change change) {
  change.set_histogram(histogram_.index);
  bytes_ += Footprint(change);
  parcels_[slot].changes.push_back(std::move(change));
}

absl::Status Router::Route(const Events& events, std::span<const uint64_t> blocks) {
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
    parcels_[replica_slot_].tiles.InsertCells({block * cells, cells}, layout_.tile_shift());
  }
  wire::Change change;
  *change.mutable_events() = ToProto(events);
  Add(replica_slot_, std::move(change));
  return absl::OkStatus();
}

absl::Status Router::Route(const BinnedRows& rows) {
  std::vector<Slot> slots(rows.cells.size(), kNowhere);
  std::vector<size_t> counts(parcels_.size());
  uint64_t highest_cell = 0;
  uint64_t tile = kDropped;
  Slot slot = kNowhere;
  for (size_t i = 0; i < rows.cells.size(); ++i) {
    const uint64_t cell = rows.cells[i];
    if (cell == kDropped) continue;
    if (cell >> layout_.tile_shift() != tile) {
      tile = cell >> layout_.tile_shift();
      BF_RETURN_IF_ERROR(Touch(tile, slot));
      if (slot >= counts.size()) counts.resize(slot + 1);
    }
    slots[i] = slot;
    ++counts[slot];
    highest_cell = std::max(highest_cell, cell);
  }
  std::vector<wire::Change> changes = Partition(rows, slots, counts, highest_cell);
  for (Slot i = 0; i < changes.size(); ++i) {
    if (counts[i] > 0) Add(i, std::move(changes[i]));
  }
  return absl::OkStatus();
}

absl::Status Router::Route(const Sums& sums) {
  std::vector<wire::Change> changes;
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
      Slot slot = kNowhere;
      BF_RETURN_IF_ERROR(Touch(tile, slot));
      changes.resize(parcels_.size());
      Append(part, words, *changes[slot].mutable_sums());
    }
  }
  for (Slot slot = 0; slot < changes.size(); ++slot) {
    if (changes[slot].has_sums()) Add(slot, std::move(changes[slot]));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
