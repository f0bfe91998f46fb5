#include "client/formats/cut_writer.h"

#include <algorithm>

#include "core/status.h"

namespace binfleet {

absl::Status CutWriter::OnHistogram(const std::string& name, std::shared_ptr<const Layout> layout) {
  if (histograms_ > 0 && name == bookings_.front().name) {
    histograms_ = 0;
    ledger_.clear();
    file_.reset();  // Frees its scratch space first.
    BF_ASSIGN_OR_RETURN(file_, FileWriter::Create(path_));
  }
  const Booking& booking = bookings_.at(histograms_++);
  layout_ = std::move(layout);
  labels_.clear();
  block_bins_.clear();
  bins_.assign(layout_->axes().size(), 0);
  StoredHistogram stored = {name, layout_, booking.placement};
  stored.booked_labels.resize(bins_.size());
  for (const size_t axis : layout_->growing_axes()) {
    labels_.emplace_back(layout_->axes()[axis]);
    stored.booked_labels[axis] = booking.spec.axes[axis].labels;
  }
  return file_->AddHistogram(std::move(stored));
}

absl::Status CutWriter::OnBlocks(std::span<const BlockLabels> blocks) {
  for (const BlockLabels& block : blocks) {
    for (size_t i = 0; i < labels_.size(); ++i) {
      const std::optional<uint64_t> bin = labels_[i].Find(block[i]);
      if (!bin) return absl::InternalError("a block has a label that its axis does not list");
      block_bins_.push_back(*bin);
    }
  }
  return absl::OkStatus();
}

absl::Status CutWriter::OnCells(const Sums& cells) {
  const std::vector<size_t>& fixed = layout_->fixed_axes();
  const size_t axis = fixed.empty() ? 0 : fixed.back();
  const uint64_t length = fixed.empty() ? 1 : layout_->binners().back().extent();
  const Word* next = cells.words.data();
  for (const Run& run : cells.runs) {
    for (uint64_t cell = run.first; cell < run.first + run.count;) {
      const uint64_t count = std::min(run.first + run.count - cell, length - cell % length);
      FindBins(cell);
      const std::span<const Word> words(next, count * layout_->cell_words());
      BF_RETURN_IF_ERROR(file_->AddCells(histograms_ - 1, {bins_, axis, words}));
      next += words.size();
      cell += count;
    }
  }
  return progress_.Advance(cells.words.size_bytes());
}

absl::Status CutWriter::OnLedger(std::span<const LedgerEntry> entries) {
  ledger_.insert(ledger_.end(), entries.begin(), entries.end());
  return absl::OkStatus();
}

void CutWriter::FindBins(uint64_t cell) {
  const uint64_t block = layout_->FindBins(cell, bins_);
  for (size_t i = 0; i < labels_.size(); ++i) {
    bins_[layout_->growing_axes()[i]] = block_bins_[block * labels_.size() + i];
  }
}

}  // namespace binfleet
