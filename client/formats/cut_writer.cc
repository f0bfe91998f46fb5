#include "client/formats/cut_writer.h"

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
  decoder_.emplace(layout);
  StoredHistogram stored = {name, layout, booking.placement};
  stored.booked_labels.resize(layout->axes().size());
  for (const size_t axis : layout->growing_axes()) {
    stored.booked_labels[axis] = booking.spec.axes[axis].labels;
  }
  return file_->AddHistogram(std::move(stored));
}

absl::Status CutWriter::OnBlocks(std::span<const BlockLabels> blocks) {
  return decoder_->AddBlocks(blocks);
}

absl::Status CutWriter::OnCells(const Sums& cells) {
  BF_RETURN_IF_ERROR(decoder_->ForEachRow(cells, [this](auto bins, size_t axis, auto words) {
    return file_->AddCells(histograms_ - 1, {bins, axis, words});
  }));
  return progress_.Advance(cells.words.size_bytes());
}

absl::Status CutWriter::OnLedger(std::span<const LedgerEntry> entries) {
  ledger_.insert(ledger_.end(), entries.begin(), entries.end());
  return absl::OkStatus();
}

}  // namespace binfleet
