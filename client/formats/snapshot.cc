#include "client/formats/snapshot.h"

#include <algorithm>

#include "client/formats/file_writer.h"
#include "client/formats/io/progress_counter.h"
#include "client/formats/replacement.h"
#include "client/formats/sources.h"
#include "core/numbering.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Passes a read of a whole book on to a file.
class CutWriter : public ReadSink {
 public:
  CutWriter(const Book& book, FileWriter& file, const Watcher& watcher)
      : book_(book), file_(file), progress_(watcher, std::nullopt) {}

  absl::Status OnHistogram(const std::string& name, std::shared_ptr<const Layout> layout) override {
    const Booking& booking = book_.histograms().at(histograms_++);
    layout_ = std::move(layout);
    labels_.clear();
    block_bins_.clear();
    bins_.assign(layout_->axes().size(), 0);
    StoredHistogram stored = {name, layout_, booking.placement};
    stored.booked_labels.resize(bins_.size());
    for (const size_t axis : layout_->growing_axes()) {
      labels_.emplace_back(layout_->axes()[axis].labels);
      stored.booked_labels[axis] = booking.spec.axes[axis].labels;
    }
    return file_.AddHistogram(std::move(stored));
  }

  absl::Status OnBlocks(std::span<const BlockLabels> blocks) override {
    for (const BlockLabels& block : blocks) {
      for (size_t i = 0; i < labels_.size(); ++i) {
        const std::optional<uint64_t> bin = labels_[i].Find(block[i]);
        if (!bin) return absl::InternalError("a block has a label that its axis does not list");
        block_bins_.push_back(*bin);
      }
    }
    return absl::OkStatus();
  }

  absl::Status OnCells(const Sums& cells) override {
    const std::vector<size_t>& fixed = layout_->fixed_axes();
    const size_t axis = fixed.empty() ? 0 : fixed.back();
    const uint64_t length = fixed.empty() ? 1 : layout_->binners().back().extent();
    const Word* next = cells.words.data();
    for (const Run& run : cells.runs) {
      for (uint64_t cell = run.first; cell < run.first + run.count;) {
        const uint64_t count = std::min(run.first + run.count - cell, length - cell % length);
        FindBins(cell);
        const std::span<const Word> words(next, count * layout_->cell_words());
        BF_RETURN_IF_ERROR(file_.AddCells(histograms_ - 1, {bins_, axis, words}));
        next += words.size();
        cell += count;
      }
    }
    return progress_.Advance(cells.words.size_bytes());
  }

  absl::Status OnLedger(std::span<const LedgerEntry> entries) override {
    ledger_.insert(ledger_.end(), entries.begin(), entries.end());
    return absl::OkStatus();
  }

  std::vector<LedgerEntry> TakeLedger() { return std::move(ledger_); }

 private:
  void FindBins(uint64_t cell) {
    const uint64_t block = layout_->FindBins(cell, bins_);
    for (size_t i = 0; i < labels_.size(); ++i) {
      bins_[layout_->growing_axes()[i]] = block_bins_[block * labels_.size() + i];
    }
  }

  const Book& book_;
  FileWriter& file_;
  ProgressCounter progress_;
  size_t histograms_ = 0;
  std::vector<LedgerEntry> ledger_;

  // For the latest histogram: each growing axis's labels, and each block's bins on those axes.
  std::shared_ptr<const Layout> layout_;
  std::vector<Numbering<Label>> labels_;
  std::vector<uint32_t> block_bins_;
  std::vector<uint64_t> bins_;
};

absl::Status CheckReplacement(const Book& book, std::span<const LedgerEntry> ledger,
                              ReplacementGuard& guard) {
  CountedWork work;
  work.Add(ledger);
  work.AddLiveBook(book.ref());
  return guard.Check(work, NamesOf(book.histograms()));
}

}  // namespace

absl::Status WriteSnapshot(const Book& book, const std::string& path, const Watcher& watcher,
                           const FileOptions& options) {
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<FileWriter> file, FileWriter::Create(path));
  ReplacementGuard guard(path, file->scratch_folder(), options.force, watcher);
  if (guard.NeedsCheck()) {
    BF_ASSIGN_OR_RETURN(const std::vector<LedgerEntry> entries, book.ListEntries());
    BF_RETURN_IF_ERROR(CheckReplacement(book, entries, guard));
  }
  CutWriter cut(book, *file, watcher);
  BF_RETURN_IF_ERROR(book.Read({}, /*with_tasks=*/true, cut));
  BF_RETURN_IF_ERROR(file->Write(book.ref(), cut.TakeLedger(), watcher));
  if (guard.NeedsCheck()) BF_RETURN_IF_ERROR(CheckReplacement(book, file->ledger(), guard));
  return file->Commit();
}

}  // namespace binfleet
