#include "server/coordinator/ingest/batch_validator.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/block_shift.h"
#include "core/limits.h"
#include "core/reproducible.h"
#include "core/resolve.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// A batch is routed this many weights at a time, which keeps the working arrays in cache.
constexpr size_t kChunkEntries = size_t{1} << 13;

// The declared blocks may all be the same, and only distinct ones count towards the task's bytes.
constexpr size_t kReservedBlocks = 56;

size_t ChunkRows(size_t width) { return std::max<size_t>(kChunkEntries / width, 1); }

bool HasValues(const v1::Column& column) {
  return column.values_case() != v1::Column::VALUES_NOT_SET;
}

absl::Status CheckLength(const char* what, const Column& column, size_t expected) {
  if (!column.is_array() || column.size == expected) return absl::OkStatus();
  return Invalid(what, " has length ", column.size, ", but the indices call for ", expected);
}

}  // namespace

BatchValidator::BatchValidator(Claims& claims, Backend& binner, bool with_digest)
    : claims_(claims), layout_(*claims.histogram().layout), binner_(binner), router_(claims) {
  if (with_digest) digest_.emplace(histogram().name, layout_);
  if (layout_.grows()) return;
  declared_ = {0};
  end_ = layout_.cells_per_block();
}

RoutedHistogram BatchValidator::TakeRouted() {
  ShardPayloads& payloads = router_.Flush();
  RoutedHistogram routed = {histogram().name, claims_.index(), magnitude_, weighted_};
  if (digest_) {
    routed.digest = digest_->Finish(weighted_);
  } else if (layout_.grows() ? !claimed_.empty() : payloads.change_bytes() > 0) {
    std::vector<BlockLabels> blocks;
    blocks.reserve(numbers_.size());
    for (const auto& [labels, number] : numbers_) blocks.push_back(labels);
    routed.filled = DescribeBlocks(histogram().name, layout_, blocks);
  }
  routed.blocks = std::move(claimed_);
  payloads.MoveInto(routed);
  return routed;
}

absl::Status BatchValidator::DeclareBlocks(const v1::Batch& batch) {
  std::vector<BlockLabels> blocks;
  for (const v1::Block& block : batch.new_blocks()) {
    BF_ASSIGN_OR_RETURN(BlockLabels labels, FromProto(block, layout_));
    if (!layout_.grows()) continue;
    if (declared_.size() + blocks.size() == layout_.max_blocks()) {
      return Invalid("more blocks are declared than the limit of ", layout_.max_blocks());
    }
    blocks.push_back(std::move(labels));
  }
  BF_RETURN_IF_ERROR(claims_.PrefetchBlocks(blocks));
  if (numbers_.empty()) numbers_.reserve(std::min(blocks.size(), kReservedBlocks));
  for (BlockLabels& labels : blocks) {
    BF_ASSIGN_OR_RETURN(const uint64_t number, NumberOf(std::move(labels)));
    declared_.push_back(number);
  }
  return absl::OkStatus();
}

absl::Status BatchValidator::Add(const v1::Batch& batch) {
  BF_RETURN_IF_ERROR(DeclareBlocks(batch));
  if (batch.content_case() == v1::Batch::CONTENT_NOT_SET) {
    // A newer client's content would look like this, and must not pass for an empty batch.
    return batch.new_blocks().empty() ? Invalid("a batch has no content") : absl::OkStatus();
  }
  weighted_ = weighted_ || batch.weighted() || HasValues(batch.events().weight()) ||
              HasValues(batch.sparse().weight());
  if (digest_) digest_->AddWeightSquares(batch.weight_squares());
  BF_RETURN_IF_ERROR(router_.StartBatch());
  if (batch.has_events()) return AddEvents(batch.events());
  if (batch.has_dense()) return AddDense(batch.dense());
  const v1::Sparse& sparse = batch.sparse();
  BF_ASSIGN_OR_RETURN(const Column indices, ViewArray(sparse.indices()));
  if (indices.is_float()) return Invalid("indices must be integers");
  return sparse.cells().empty() ? AddRows(sparse, indices) : AddCells(sparse, indices);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it moves into the table.
absl::StatusOr<uint64_t> BatchValidator::NumberOf(BlockLabels labels) {
  if (const auto seen = numbers_.find(labels); seen != numbers_.end()) return seen->second;
  BF_ASSIGN_OR_RETURN(const uint64_t number, claims_.ClaimBlock(labels));
  if (digest_ && layout_.grows()) digest_->AddBlock(number, labels);
  end_ = std::max(end_, (number + 1) * layout_.cells_per_block());
  label_bytes_ += 4 * Footprint(labels);  // Here, in the digest, and twice in the block directory.
  numbers_.emplace(std::move(labels), number);
  return claimed_.emplace_back(number);
}

absl::Status BatchValidator::Count(const absl::StatusOr<uint64_t>& magnitude) {
  BF_RETURN_IF_ERROR(magnitude.status());
  BF_ASSIGN_OR_RETURN(magnitude_, AddMagnitudes(magnitude_, *magnitude));
  return absl::OkStatus();
}

absl::Status BatchValidator::AddEvents(const v1::Events& message) {
  BF_ASSIGN_OR_RETURN(const Fill fill, ViewFill(message));
  BF_ASSIGN_OR_RETURN(ResolvedFill resolved, ResolvedFill::Create(layout_, fill));
  BF_RETURN_IF_ERROR(Count(resolved.magnitude()));
  BF_RETURN_IF_ERROR(precision_.AddFill(resolved));
  BF_RETURN_IF_ERROR(claims_.PrefetchBlocks(resolved.blocks()));
  std::vector<uint64_t> blocks;
  for (const BlockLabels& labels : resolved.blocks()) {
    BF_ASSIGN_OR_RETURN(blocks.emplace_back(), NumberOf(labels));
  }
  resolved.Renumber(blocks);
  const Events& events = resolved.events();
  if (events.rows == 0) return absl::OkStatus();
  event_rows_ += events.rows;
  // A replica takes whole events, and its worker bins them.
  const bool replicated = histogram().placement == Placement::kReplicated;
  if (replicated) BF_RETURN_IF_ERROR(router_.Route(events, blocks));
  if (replicated && !digest_) return absl::OkStatus();

  std::vector<uint64_t> cells;
  for (size_t first = 0; first < events.rows; first += ChunkRows(events.width)) {
    const Events chunk =
        events.Slice(first, std::min(ChunkRows(events.width), events.rows - first));
    cells.resize(chunk.rows);
    BF_RETURN_IF_ERROR(binner_.Bin(layout_, chunk, cells));
    chunk.ToCells(cells);
    if (digest_) digest_->AddRows(cells, chunk.width, chunk.weight, chunk.sample);
    if (replicated) continue;
    BF_RETURN_IF_ERROR(
        router_.Route(BinnedRows{cells, end_, chunk.width, chunk.weight, chunk.sample}));
  }
  return absl::OkStatus();
}

absl::Status BatchValidator::AddRows(const v1::Sparse& message, const Column& indices) {
  static constexpr std::array<int64_t, 1> kNoSpread = {0};
  std::span<const int64_t> spread(message.spread().data(), message.spread().size());
  BF_ASSIGN_OR_RETURN(const Column weight, ViewNumbers(message.weight()));
  BF_ASSIGN_OR_RETURN(const Column sample, ViewNumbers(message.sample()));
  if (!spread.empty() && !weight.is_array()) return Invalid("a spread needs a weight matrix");
  if (std::ssize(spread) > kMaxListedBins) {
    return Invalid(spread.size(), " weights a row; the limit is ", kMaxListedBins);
  }
  if (spread.empty()) spread = kNoSpread;
  const size_t width = spread.size();
  BF_RETURN_IF_ERROR(CheckLength("weight", weight, indices.size * width));
  BF_RETURN_IF_ERROR(CheckLength("sample", sample, indices.size));
  BF_RETURN_IF_ERROR(CheckSample(layout_.storage(), sample));
  BF_RETURN_IF_ERROR(Count(MagnitudeOfWeights(layout_.spec(), weight, indices.size * width)));
  precision_.AddWeights(weight, indices.size * width);

  std::vector<uint64_t> cells;
  for (size_t first = 0; first < indices.size; first += ChunkRows(width)) {
    const size_t count = std::min(ChunkRows(width), indices.size - first);
    BF_RETURN_IF_ERROR(Translate(indices.Slice(first, count), spread, cells));
    const BinnedRows rows = {cells, end_, width, weight.Slice(first * width, count * width),
                             sample.Slice(first, count)};
    if (digest_) digest_->AddRows(cells, width, rows.weight, rows.sample);
    BF_RETURN_IF_ERROR(router_.Route(rows));
  }
  return absl::OkStatus();
}

absl::Status BatchValidator::AddCells(const v1::Sparse& message, const Column& indices) {
  if (message.has_weight() || message.has_sample() || !message.spread().empty()) {
    return Invalid("a sparse batch has cells, or weights and samples, but not both");
  }
  BF_ASSIGN_OR_RETURN(const std::span<const Word> words, ViewCells(message.cells(), layout_));
  if (words.size() != indices.size * layout_.cell_words()) {
    return Invalid("cells have length ", words.size() / layout_.cell_words(),
                   ", but the indices call for ", indices.size);
  }
  std::vector<uint64_t> cells;
  BF_RETURN_IF_ERROR(Translate(indices, std::array<int64_t, 1>{0}, cells));
  std::vector<Run> runs;
  uint64_t block_end = 0;  // Of the last run's block, or 0 until that is needed.
  for (const uint64_t cell : cells) {
    const bool follows = !runs.empty() && cell == runs.back().first + runs.back().count;
    if (follows && block_end == 0) {
      block_end = ((cell - 1) / layout_.cells_per_block() + 1) * layout_.cells_per_block();
    }
    if (follows && cell < block_end) {
      ++runs.back().count;
    } else {
      runs.push_back({cell, 1});
      block_end = 0;
    }
  }
  return AddSums({runs, words});
}

absl::Status BatchValidator::AddDense(const v1::Dense& message) {
  BF_ASSIGN_OR_RETURN(const std::span<const Word> words, ViewCells(message.cells(), layout_));
  const uint64_t block_cells = layout_.cells_per_block();
  const uint64_t limit = declared_.size() * block_cells;
  const uint64_t count = words.size() / layout_.cell_words();
  if (message.first() > limit || count > limit - message.first()) {
    return Outside(absl::StrCat(std::max(message.first(), limit)));
  }
  std::vector<Run> runs;
  const uint64_t end = message.first() + count;
  for (uint64_t index = message.first(); index < end; index += runs.back().count) {
    runs.push_back({CellOf(index), std::min(end - index, block_cells - index % block_cells)});
  }
  return AddSums({runs, words});
}

absl::Status BatchValidator::AddSums(const Sums& sums) {
  BF_RETURN_IF_ERROR(Count(MagnitudeOfCells(layout_.storage(), sums.words)));
  precision_.AddCells(sums.words);
  if (digest_) digest_->AddCells(sums);
  return router_.Route(sums);
}

absl::Status BatchValidator::Translate(const Column& indices, std::span<const int64_t> spread,
                                       std::vector<uint64_t>& cells) const {
  const uint64_t limit = declared_.size() * layout_.cells_per_block();
  cells.resize(indices.size * spread.size());
  return VisitType(indices.type, [&](auto zero) {
    const auto* values = static_cast<const decltype(zero)*>(indices.data);
    const uint64_t block_cells = layout_.cells_per_block();
    const auto shift_of = [&](uint64_t block) { return (declared_[block] - block) * block_cells; };
    // Most batches have one weight a row. If an index is wrong, the loop below names it.
    if (spread.size() == 1 && spread[0] == 0 &&
        ShiftByBlock(std::span(values, indices.size), block_cells, limit, shift_of, cells.data())) {
      return absl::OkStatus();
    }
    uint64_t* cell = cells.data();
    for (size_t row = 0; row < indices.size; ++row) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): a negative number wraps to beyond the limit.
      const auto index = static_cast<uint64_t>(values[row]);
      if (index >= limit) return Outside(absl::StrCat(+values[row]));
      for (const int64_t step : spread) {
        if (index + step >= limit) return Outside(absl::StrCat(index, " + ", step));
        *cell++ = CellOf(index + step);
      }
    }
    return absl::OkStatus();
  });
}

inline uint64_t BatchValidator::CellOf(uint64_t index) const {
  const uint64_t cells = layout_.cells_per_block();
  if (index < cells) return declared_[0] * cells + index;  // Spares most batches the division.
  return declared_[index / cells] * cells + index % cells;
}

absl::Status BatchValidator::Outside(const std::string& index) const {
  return Invalid(
      "index ", index, " is outside the histogram, which has ", layout_.cells_per_block(), " cells",
      layout_.grows() ? absl::StrCat(" in each of the ", declared_.size(), " blocks declared")
                      : "");
}

}  // namespace binfleet
