#include "client/filled_cells.h"

#include <algorithm>
#include <array>

#include "core/bytes.h"
#include "core/growing_bins.h"
#include "core/plan.h"
#include "core/status.h"
#include "kernels/host.h"

namespace binfleet {
namespace {

constexpr size_t kFullPieceWords = size_t{1} << 19;

}  // namespace

FilledCellsBuilder::FilledCellsBuilder(std::shared_ptr<const Layout> layout)
    : layout_(std::move(layout)),
      cells_{layout_->spec()},
      block_bins_(layout_->growing_axes().size()) {}

absl::Status FilledCellsBuilder::AddRow(std::span<const uint64_t> bins, size_t axis,
                                        std::span<const Word> words) {
  const size_t cell_words = layout_->cell_words();
  const bool consecutive = !layout_->fixed_axes().empty() && axis == layout_->fixed_axes().back();
  std::array<uint64_t, kMaxAxes> moved;
  std::ranges::copy(bins, moved.begin());
  for (size_t first = 0, end = 0; first < words.size(); first = end) {
    end = first + cell_words;
    if (IsEmpty(&words[first], cell_words)) continue;
    while (consecutive && end < words.size() && !IsEmpty(&words[end], cell_words))
      end += cell_words;
    if (first > 0) moved[axis] = bins[axis] + first / cell_words;
    BF_RETURN_IF_ERROR(AddRun(moved, words.subspan(first, end - first)));
  }
  return absl::OkStatus();
}

absl::Status FilledCellsBuilder::AddRun(std::span<const uint64_t> bins,
                                        std::span<const Word> words) {
  BF_RETURN_IF_ERROR(ChooseBlock(bins));
  if (cells_.pieces.empty() || cells_.pieces.back().words.size() >= kFullPieceWords) {
    BF_RETURN_IF_ERROR(AddPiece());
  }
  FilledCells::Piece& piece = cells_.pieces.back();
  const uint64_t offset = layout_->OffsetOf(bins);
  const uint64_t cell = block_ * layout_->cells_per_block() + offset;
  if (piece.runs.empty() || offset == 0 ||
      piece.runs.back().first + piece.runs.back().count != cell) {
    piece.runs.push_back({cell, 0});
  }
  piece.runs.back().count += words.size() / layout_->cell_words();
  piece.words.insert(piece.words.end(), words.begin(), words.end());
  return absl::OkStatus();
}

absl::Status FilledCellsBuilder::ChooseBlock(std::span<const uint64_t> bins) {
  const std::vector<size_t>& growing = layout_->growing_axes();
  bool same = !blocks_.empty();
  for (size_t i = 0; i < growing.size(); ++i) {
    same = std::exchange(block_bins_[i], bins[growing[i]]) == bins[growing[i]] && same;
  }
  if (same) return absl::OkStatus();
  const auto [entry, added] = blocks_.try_emplace(block_bins_, blocks_.size());
  block_ = entry->second;
  if (!added) return absl::OkStatus();
  if (block_ >= layout_->max_blocks()) {
    return absl::ResourceExhaustedError(absl::StrCat("the fixed axes leave room for only ",
                                                     layout_->max_blocks(), " label combinations"));
  }
  BlockLabels& labels = cells_.blocks.emplace_back();
  for (const size_t axis : growing) labels.push_back(BinLabel(layout_->axes()[axis], bins[axis]));
  return absl::OkStatus();
}

absl::Status FilledCellsBuilder::AddPiece() {
  if (!cells_.pieces.empty()) {
    const FilledCells::Piece& last = cells_.pieces.back();
    bytes_ += last.runs.size() * sizeof(Run) + last.words.size() * sizeof(Word);
    // Only half, since a histogram is made of them.
    if (bytes_ > UsableMemoryBytes() / 2) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the filled cells would take over ", FormatBytes(static_cast<double>(bytes_)),
          " of memory; select or project a part of them in a fleet"));
    }
  }
  cells_.pieces.emplace_back();
  return absl::OkStatus();
}

absl::Status CellRecorder::OnHistogram(const std::string& /*name*/,
                                       std::shared_ptr<const Layout> layout) {
  BF_ASSIGN_OR_RETURN(order_, CompleteOrder(*layout, given_order_));
  Spec spec = InOrder(layout->spec(), order_);
  for (Axis& axis : spec.axes) axis.nanflow = axis.nanflow || nanflow_.contains(axis.name);
  BF_ASSIGN_OR_RETURN(std::shared_ptr<const Layout> kept, Layout::Create(std::move(spec)));
  decoder_.emplace(std::move(layout));
  builder_.emplace(std::move(kept));
  return absl::OkStatus();
}

absl::Status CellRecorder::OnBlocks(std::span<const BlockLabels> blocks) {
  return decoder_->AddBlocks(blocks);
}

absl::Status CellRecorder::OnCells(const Sums& cells) {
  std::vector<uint64_t> moved(order_.size());
  return decoder_->ForEachRow(cells, [&](auto bins, size_t axis, auto words) {
    size_t along = 0;
    for (size_t i = 0; i < moved.size(); ++i) {
      moved[i] = bins[order_[i]];
      if (order_[i] == axis) along = i;
    }
    return builder_->AddRow(moved, along, words);
  });
}

absl::StatusOr<FilledCells> CellRecorder::Finish() {
  if (!builder_) return absl::FailedPreconditionError("the read gave no result");
  return (*std::exchange(builder_, std::nullopt)).Finish();
}

}  // namespace binfleet
