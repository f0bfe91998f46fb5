#include "server/worker/histogram_shard.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/cell_memory.h"
#include "core/limits.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {

absl::StatusOr<HistogramShard> HistogramShard::Open(const v1::Spec& spec, Backend& backend) {
  HistogramShard shard;
  BF_ASSIGN_OR_RETURN(std::shared_ptr<const Layout> layout, LayoutFromProto(spec));
  BF_ASSIGN_OR_RETURN(shard.cells_, HybridStore::Create(std::move(layout), backend));
  return shard;
}

absl::Status HistogramShard::Apply(const worker_pb::Change& change) {
  switch (change.action_case()) {
    case worker_pb::Change::kReserve:
      return cells_->Reserve(ViewTiles(change.reserve()));
    case worker_pb::Change::kClear:
      return Zero(RunsOfTiles(ViewTiles(change.clear()), layout()));
    case worker_pb::Change::kZero:
      return Zero(ViewAs<Run>(change.zero()));
    case worker_pb::Change::kEvents: {
      BF_ASSIGN_OR_RETURN(const Events events, ViewEvents(change.events(), layout()));
      const uint64_t cells = layout().cells_per_block();
      uint64_t noted = kDropped;
      for (const uint64_t base : events.bases) {
        if (base == kDropped || std::exchange(noted, base / cells) == base / cells) continue;
        NoteChanged({noted * cells, cells});
      }
      return cells_->Fill(events);
    }
    case worker_pb::Change::kEntries:
      return Scatter(change.entries());
    case worker_pb::Change::kSums: {
      BF_ASSIGN_OR_RETURN(const Sums sums, ViewSums(change.sums(), layout()));
      for (const Run& run : sums.runs) NoteChanged(run);
      return cells_->Add(sums);
    }
    default:
      return Invalid("a change has no action that this worker knows");
  }
}

absl::Status HistogramShard::Scatter(std::span<const worker_pb::Change* const> changes) {
  for (size_t first = 0, end = 0; first < changes.size(); first = end) {
    const worker_pb::Entries& entries = changes[first]->entries();
    const EntriesForm form = FormOf(entries);
    std::optional<worker_pb::Entries> joined;
    for (end = first + 1; end < changes.size() && cells_->listed_count() > 0; ++end) {
      if (FormOf(changes[end]->entries()) != form) break;
      if (!joined) joined = entries;
      Append(changes[end]->entries(), *joined);
    }
    BF_RETURN_IF_ERROR(Scatter(joined ? *joined : entries));
  }
  return absl::OkStatus();
}

absl::Status HistogramShard::Scatter(const worker_pb::Entries& message) {
  BF_ASSIGN_OR_RETURN(const Entries entries, ViewEntries(message, layout()));
  NoteChanged(entries.cells);
  return cells_->Scatter(entries);
}

absl::Status HistogramShard::Zero(std::span<const Run> runs) {
  uint64_t end = 0;
  for (const Run& run : runs) {
    if (run.first < end || run.first > kMaxCells || run.count > kMaxCells - run.first) {
      return Invalid("the runs of cells do not ascend");
    }
    end = run.first + run.count;
    NoteChanged(run);
  }
  return cells_->Zero(runs);
}

TileSet HistogramShard::ChangedTiles() const {
  TileSet tiles = changed_;
  for (const uint64_t tile : cells_->tiles().Without(saved_)) tiles.Insert(tile);
  return tiles;
}

void HistogramShard::MarkSaved() {
  saved_ = cells_->tiles();
  saved_count_ = cells_->tile_count();
  changed_ = {};
}

void HistogramShard::NoteChanged(Run cells) {
  if (saved_count_ == 0) return;
  for (const uint64_t tile : cells_->TilesIn(cells)) {
    if (saved_.Contains(tile)) changed_.Insert(tile);
  }
}

void HistogramShard::NoteChanged(const Column& cells) {
  if (saved_count_ == 0) return;
  const int shift = layout().tile_shift();
  VisitType(cells.type, [&](auto zero) {
    for (const auto cell : std::span(static_cast<const decltype(zero)*>(cells.data), cells.size)) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): cell numbers come unsigned.
      const uint64_t tile = static_cast<uint64_t>(cell) >> shift;
      if (saved_.Contains(tile)) changed_.Insert(tile);
    }
  });
  if ((noted_ += cells.size) < saved_count_) return;
  noted_ = 0;
  if (changed_.Count() < saved_count_ - saved_count_ / 8) return;
  saved_ = changed_ = {};
  saved_count_ = 0;
}

std::optional<worker_pb::MemoryUse> UseOf(uint32_t index, const HistogramShard& histogram) {
  if (IsAlwaysDense(histogram.layout())) return std::nullopt;
  worker_pb::MemoryUse use;
  use.set_histogram(index);
  use.set_bytes(histogram.cells().bytes());
  use.set_listed_bytes(histogram.cells().listed_bytes());
  return use;
}

}  // namespace binfleet
