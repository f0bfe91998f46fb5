#include "client/local/staged_fills.h"

#include <algorithm>
#include <utility>

#include "core/cell_memory.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// Summing fewer batches than this would save too little to pay for its pass over the cells.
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
  const auto add_rows = [&](const Entries& rows) {
    BF_RETURN_IF_ERROR(Count(MagnitudeOfWeights(layout_->spec(), rows.weight, rows.cells.size)));
    weighted_ = weighted_ || rows.weight.present();
    digest_.AddRows(CellsOf(rows), 1, rows.weight, rows.sample);
    batch_entries_ += rows.cells.size;
    return absl::OkStatus();
  };
  const auto add_cells = [&](const Sums& sums) {
    BF_RETURN_IF_ERROR(Count(MagnitudeOfCells(layout_->storage(), sums.words)));
    digest_.AddCells(sums);
    batch_entries_ += sums.words.size() / layout_->cell_words();
    return absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(VisitBatch(batch, own_numbers_, {add_rows, add_cells}));
  batch_bytes_ += batches_.emplace_back(std::move(batch)).SpaceUsedLong();
  const bool outgrown =
      batch_bytes_ > kMinSummedBytes && (sums_ == nullptr || batch_bytes_ > sums_->bytes());
  return outgrown ? SumBatches() : absl::OkStatus();
}

absl::Status StagedFills::Count(const absl::StatusOr<uint64_t>& magnitude) {
  BF_RETURN_IF_ERROR(magnitude.status());
  BF_ASSIGN_OR_RETURN(magnitude_, AddMagnitudes(magnitude_, *magnitude));
  return absl::OkStatus();
}

absl::Status StagedFills::SumBatches() {
  if (sums_ == nullptr) {
    BF_ASSIGN_OR_RETURN(sums_, HybridStore::Create(layout_, backend_));
  }
  BF_RETURN_IF_ERROR(sums_->CheckRoom(MaxGrowth(*layout_, batch_entries_, MaxTiles())));
  for (const v1::Batch& batch : std::exchange(batches_, {})) {
    BF_RETURN_IF_ERROR(VisitBatch(batch, own_numbers_, AddingTo(*sums_)));
  }
  batch_bytes_ = batch_entries_ = 0;
  return absl::OkStatus();
}

uint64_t StagedFills::MaxTiles() const {
  return blocks_.size() * (layout_->cells_per_block() / layout_->tile_cells() + 2);
}

uint64_t StagedFills::MaxBytes() const {
  const uint64_t summed =
      sums_ == nullptr ? 0 : sums_->tile_count() * layout_->tile_cells() + sums_->listed_count();
  return MaxGrowth(*layout_, batch_entries_ + summed, MaxTiles());
}

absl::Status StagedFills::AddTo(HybridStore& store, std::span<const uint64_t> numbers) const {
  const Visitor visitor = AddingTo(store);
  if (sums_ != nullptr) {
    BF_RETURN_IF_ERROR(
        sums_->ReadAll(blocks_.size() * layout_->cells_per_block(),
                       [&](const Sums& sums) { return VisitSums(sums, numbers, visitor); }));
  }
  for (const v1::Batch& batch : batches_) BF_RETURN_IF_ERROR(VisitBatch(batch, numbers, visitor));
  return absl::OkStatus();
}

StagedFills::Visitor StagedFills::AddingTo(HybridStore& store) {
  return {[&store](const Entries& rows) { return store.Scatter(rows); },
          [&store](const Sums& sums) { return store.Add(sums); }};
}

absl::Status StagedFills::VisitSums(const Sums& sums, std::span<const uint64_t> numbers,
                                    const Visitor& visitor) const {
  const uint64_t size = layout_->cells_per_block();
  std::vector<Run> runs;
  for (auto [first, left] : sums.runs) {
    while (left > 0) {
      if (first / size >= numbers.size()) return OutsideBlocks();
      const uint64_t count = std::min(left, size - first % size);
      runs.push_back({numbers[first / size] * size + first % size, count});
      first += count;
      left -= count;
    }
  }
  return visitor.cells({runs, sums.words});
}

absl::Status StagedFills::VisitBatch(const v1::Batch& batch, std::span<const uint64_t> numbers,
                                     const Visitor& visitor) const {
  if (batch.has_dense()) {
    const std::span<const Word> words = ViewAs<Word>(batch.dense().cells());
    const Run run = {batch.dense().first(), words.size() / layout_->cell_words()};
    return VisitSums({{&run, 1}, words}, numbers, visitor);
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
  if (!sparse.cells().empty())
    return visitor.cells({RunsOfSingles(cells), ViewAs<Word>(sparse.cells())});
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
