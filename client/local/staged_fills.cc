#include "client/local/staged_fills.h"

#include <algorithm>
#include <utility>

#include "client/dense_accumulator.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// Summing fewer batches than this would save too little to pay for its pass over the tiles.
constexpr uint64_t kMinSummedBytes = uint64_t{4} << 20;

std::span<const uint64_t> CellsOf(const Entries& rows) {
  return {static_cast<const uint64_t*>(rows.cells.data), rows.cells.size};
}

absl::Status OutsideBlocks() { return Invalid("a cell is outside the histogram's blocks"); }

}  // namespace

StagedFills::StagedFills(std::string name, std::shared_ptr<const Layout> layout, Backend& backend)
    : layout_(std::move(layout)), backend_(backend), digest_(std::move(name), *layout_) {
  if (layout_->grows()) return;
  blocks_.emplace_back();
  own_numbers_.push_back(0);
}

absl::Status StagedFills::Add(v1::Batch batch) {
  for (const v1::Block& block : batch.new_blocks()) {
    BF_ASSIGN_OR_RETURN(BlockLabels labels, FromProto(block, *layout_));
    digest_.AddBlock(own_numbers_.emplace_back(blocks_.size()), labels);
    blocks_.push_back(std::move(labels));
  }
  if (batch.content_case() == v1::Batch::CONTENT_NOT_SET) return absl::OkStatus();
  weighted_ = weighted_ || batch.weighted();
  digest_.AddWeightSquares(batch.weight_squares());
  const Visitor note_tiles = NotingTiles(touched_);
  const auto add_rows = [&](const Entries& rows) {
    BF_RETURN_IF_ERROR(Count(MagnitudeOfWeights(layout_->spec(), rows.weight, rows.cells.size)));
    weighted_ = weighted_ || rows.weight.present();
    digest_.AddRows(CellsOf(rows), 1, rows.weight, rows.sample);
    return note_tiles.rows(rows);
  };
  const auto add_cells = [&](const Sums& sums) {
    BF_RETURN_IF_ERROR(Count(MagnitudeOfCells(layout_->storage(), sums.words)));
    digest_.AddCells(sums);
    return note_tiles.cells(sums);
  };
  BF_RETURN_IF_ERROR(VisitBatch(batch, own_numbers_, {add_rows, add_cells}));
  batch_bytes_ += batches_.emplace_back(std::move(batch)).SpaceUsedLong();
  const bool outgrown =
      batch_bytes_ > kMinSummedBytes && batch_bytes_ > touched_.Count() * layout_->tile_bytes();
  return outgrown ? SumBatches() : absl::OkStatus();
}

absl::Status StagedFills::Count(const absl::StatusOr<uint64_t>& magnitude) {
  BF_RETURN_IF_ERROR(magnitude.status());
  BF_ASSIGN_OR_RETURN(magnitude_, AddMagnitudes(magnitude_, *magnitude));
  return absl::OkStatus();
}

absl::Status StagedFills::SumBatches() {
  if (sums_ == nullptr) {
    BF_ASSIGN_OR_RETURN(sums_, backend_.NewStore(layout_));
  }
  BF_RETURN_IF_ERROR(ReserveMissing(*sums_, touched_, summed_tiles_).status());
  for (const v1::Batch& batch : std::exchange(batches_, {})) {
    BF_RETURN_IF_ERROR(VisitBatch(batch, own_numbers_, AddingTo(*sums_)));
  }
  batch_bytes_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<TileSet> StagedFills::TouchedTiles(std::span<const uint64_t> numbers) const {
  TileSet tiles;
  BF_RETURN_IF_ERROR(Visit(numbers, NotingTiles(tiles)));
  return tiles;
}

absl::Status StagedFills::AddTo(CellStore& store, std::span<const uint64_t> numbers) const {
  return Visit(numbers, AddingTo(store));
}

StagedFills::Visitor StagedFills::AddingTo(CellStore& store) {
  return {std::bind_front(&CellStore::Scatter, &store), std::bind_front(&CellStore::Add, &store)};
}

StagedFills::Visitor StagedFills::NotingTiles(TileSet& tiles) const {
  const int shift = layout_->tile_shift();
  const auto rows = [&tiles, shift](const Entries& entries) {
    for (const uint64_t cell : CellsOf(entries)) tiles.Insert(cell >> shift);
    return absl::OkStatus();
  };
  const auto cells = [&tiles, shift](const Sums& sums) {
    for (const Run& run : sums.runs) tiles.InsertCells(run, shift);
    return absl::OkStatus();
  };
  return {rows, cells};
}

absl::Status StagedFills::Visit(std::span<const uint64_t> numbers, const Visitor& visitor) const {
  if (sums_ != nullptr) {
    const auto visit = [&](uint64_t first, std::span<const Word> words) {
      return VisitRun(first, words, numbers, visitor);
    };
    BF_RETURN_IF_ERROR(ReadTiles(*sums_, *layout_, summed_tiles_, blocks_.size(), visit));
  }
  for (const v1::Batch& batch : batches_) BF_RETURN_IF_ERROR(VisitBatch(batch, numbers, visitor));
  return absl::OkStatus();
}

absl::Status StagedFills::VisitRun(uint64_t first, std::span<const Word> words,
                                   std::span<const uint64_t> numbers,
                                   const Visitor& visitor) const {
  const uint64_t size = layout_->cells_per_block();
  std::vector<Run> runs;
  for (uint64_t left = words.size() / layout_->cell_words(); left > 0;) {
    if (first / size >= numbers.size()) return OutsideBlocks();
    const uint64_t count = std::min(left, size - first % size);
    runs.push_back({numbers[first / size] * size + first % size, count});
    first += count;
    left -= count;
  }
  return visitor.cells({runs, words});
}

absl::Status StagedFills::VisitBatch(const v1::Batch& batch, std::span<const uint64_t> numbers,
                                     const Visitor& visitor) const {
  if (batch.has_dense()) {
    return VisitRun(batch.dense().first(), ViewAs<Word>(batch.dense().cells()), numbers, visitor);
  }
  const v1::Sparse& sparse = batch.sparse();
  BF_ASSIGN_OR_RETURN(const Column indices, ViewArray(sparse.indices()));
  const uint64_t size = layout_->cells_per_block();
  std::vector<int64_t> spread(sparse.spread().begin(), sparse.spread().end());
  if (spread.empty()) spread.push_back(0);
  std::vector<uint64_t> cells;
  cells.reserve(indices.size * spread.size());
  for (size_t row = 0; row < indices.size; ++row) {
    for (const int64_t step : spread) {
      const uint64_t index = indices.At<uint64_t>(row) + step;
      if (index / size >= numbers.size()) return OutsideBlocks();
      cells.push_back(numbers[index / size] * size + index % size);
    }
  }
  if (!sparse.cells().empty()) {
    std::vector<Run> runs;
    runs.reserve(cells.size());
    for (const uint64_t cell : cells) runs.push_back({cell, 1});
    return visitor.cells({runs, ViewAs<Word>(sparse.cells())});
  }
  Entries rows = {.cells = cells};
  BF_ASSIGN_OR_RETURN(rows.weight, ViewNumbers(sparse.weight()));
  BF_ASSIGN_OR_RETURN(rows.sample, ViewNumbers(sparse.sample()));
  std::vector<double> samples;  // Each of a row's weights needs its own.
  if (rows.sample.is_array() && spread.size() > 1) {
    samples.resize(cells.size());
    for (size_t i = 0; i < samples.size(); ++i) {
      samples[i] = rows.sample.At<double>(i / spread.size());
    }
    rows.sample = samples;
  }
  return visitor.rows(rows);
}

}  // namespace binfleet
