#include "server/worker/histogram_shard.h"

#include <algorithm>
#include <vector>

#include "core/status.h"
#include "core/tile_lists.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

constexpr size_t kZeroBytes = size_t{4} << 20;

}  // namespace

absl::StatusOr<HistogramShard> HistogramShard::Open(const v1::Spec& spec, Backend& backend) {
  HistogramShard shard;
  BF_ASSIGN_OR_RETURN(shard.layout_, LayoutFromProto(spec));
  BF_ASSIGN_OR_RETURN(shard.cells_, backend.NewStore(shard.layout_));
  return shard;
}

absl::Status HistogramShard::Apply(const worker_pb::Change& change) {
  switch (change.action_case()) {
    case worker_pb::Change::kReserve:
      return Reserve(ViewTiles(change.reserve()));
    case worker_pb::Change::kClear:
      return Clear(ViewTiles(change.clear()));
    case worker_pb::Change::kZero:
      return Zero(ViewAs<Run>(change.zero()));
    case worker_pb::Change::kEvents: {
      BF_ASSIGN_OR_RETURN(const Events events, ViewEvents(change.events(), *layout_));
      const uint64_t cells = layout_->cells_per_block();
      for (const uint64_t base : events.bases) {
        if (base != kDropped) NoteChanged({base / cells * cells, cells});
      }
      return cells_->Fill(events);
    }
    case worker_pb::Change::kEntries: {
      BF_ASSIGN_OR_RETURN(const Entries entries, ViewEntries(change.entries(), *layout_));
      NoteChanged(entries.cells);
      return cells_->Scatter(entries);
    }
    case worker_pb::Change::kSums: {
      BF_ASSIGN_OR_RETURN(const Sums sums, ViewSums(change.sums(), *layout_));
      for (const Run& run : sums.runs) NoteChanged(run);
      return cells_->Add(sums);
    }
    default:
      return Invalid("a change has no action that this worker knows");
  }
}

absl::Status HistogramShard::Reserve(std::span<const uint64_t> tiles) {
  BF_RETURN_IF_ERROR(cells_->Reserve(tiles));
  for (const uint64_t tile : tiles) {
    tiles_.Insert(tile);
    if (!all_changed_) changed_.Insert(tile);
  }
  tile_count_ += tiles.size();
  sorted_tiles_.clear();
  return absl::OkStatus();
}

std::span<const uint64_t> HistogramShard::SortedTiles() {
  if (sorted_tiles_.empty()) sorted_tiles_ = tiles_.Sorted();
  return sorted_tiles_;
}

absl::Status HistogramShard::Set(std::span<const uint64_t> tiles, std::span<const Word> words) {
  if (tiles.empty()) return absl::OkStatus();
  const std::vector<Run> runs = RunsOfTiles(tiles, *layout_);
  for (const Run& run : runs) NoteChanged(run);
  return cells_->Set({runs, words});
}

absl::Status HistogramShard::Clear(std::span<const uint64_t> tiles) {
  std::vector<Word> zeros;
  for (const auto piece : IntoPieces(tiles, *layout_, kZeroBytes)) {
    zeros.resize(piece.size() * layout_->tile_words());
    BF_RETURN_IF_ERROR(Set(piece, zeros));
  }
  return absl::OkStatus();
}

absl::Status HistogramShard::Zero(std::span<const Run> runs) {
  const size_t step = kZeroBytes / layout_->tile_bytes();
  std::vector<Word> zeros;
  for (size_t first = 0; first < runs.size(); first += step) {
    const std::span<const Run> piece = runs.subspan(first, std::min(step, runs.size() - first));
    uint64_t cells = 0;
    for (const Run& run : piece) {
      if (run.count > layout_->tile_cells()) return Invalid("a run of cells is longer than a tile");
      NoteChanged(run);
      cells += run.count;
    }
    zeros.resize(cells * layout_->cell_words());
    BF_RETURN_IF_ERROR(cells_->Set({piece, zeros}));
  }
  return absl::OkStatus();
}

void HistogramShard::MarkSaved() {
  all_changed_ = false;
  changed_ = {};
}

void HistogramShard::NoteChanged(Run cells) {
  if (!all_changed_) changed_.InsertCells(cells, layout_->tile_shift());
}

void HistogramShard::NoteChanged(const Column& cells) {
  if (all_changed_) return;
  VisitType(cells.type, [&](auto zero) {
    for (const auto cell : std::span(static_cast<const decltype(zero)*>(cells.data), cells.size)) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): cell numbers come unsigned.
      changed_.Insert(static_cast<uint64_t>(cell) >> layout_->tile_shift());
    }
  });
  // Scattered rows soon reach nearly every tile, and tracking them is then wasted time.
  if ((noted_ += cells.size) < tile_count_) return;
  noted_ = 0;
  all_changed_ = changed_.Count() >= tile_count_ - tile_count_ / 8;
}

}  // namespace binfleet
