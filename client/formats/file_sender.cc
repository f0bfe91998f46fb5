#include "client/formats/file_sender.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "client/formats/cells/alignment.h"
#include "client/formats/label_blocks.h"
#include "core/growing_bins.h"
#include "core/limits.h"
#include "core/numbering.h"
#include "core/status.h"
#include "core/variance.h"

namespace binfleet {
namespace {

constexpr uint64_t kSentBatchBytes = uint64_t{2} << 20;
// About what a key or a label takes on the wire besides its text.
constexpr uint64_t kEntryBytes = 32;

// Puts the cells of one histogram into a task. `spec` has all the labels that they use.
class CellSender {
 public:
  CellSender(const std::string& name, const Layout& layout, const Spec& spec, Task& task,
             const AfterBatch& after)
      : name_(name), layout_(layout), spec_(spec), task_(task), after_(after) {}

  // Creates the labels in their order, whether or not they have cells.
  absl::Status AddLabels(std::span<const FilledHistogram* const> filled) {
    return ForEachLabelBlock(layout_, spec_, filled, [this](std::span<const uint64_t> bins) {
      NumberBlock(bins);
      return bytes_ >= kSentBatchBytes ? Flush() : absl::OkStatus();
    });
  }

  absl::Status Add(const CellRow& row) {
    const std::vector<size_t>& fixed = layout_.fixed_axes();
    const bool lone = row.words.size() == layout_.cell_words();
    if (lone && IsEmpty(row.words.data(), row.words.size())) return absl::OkStatus();
    if (lone || (!fixed.empty() && row.axis == fixed.back())) return AddRun(row.bins, row.words);
    return ForEachCell(row, spec_.storage,
                       [this](auto bins, auto cell) { return AddRun(bins, cell); });
  }

  absl::Status Flush() {
    if (layout_.grows()) {
      BF_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers,
                          task_.AddBlocks(name_, blocks_.keys()));
      const uint64_t cells = layout_.cells_per_block();
      for (Run& run : runs_) run.first = numbers[run.first / cells] * cells + run.first % cells;
    }
    BF_RETURN_IF_ERROR(task_.AddCells(name_, {runs_, words_}, IsNotedWeighted(spec_)));
    blocks_ = {};
    runs_.clear();
    words_.clear();
    return after_(std::exchange(bytes_, 0));
  }

 private:
  // Within this batch.
  uint64_t NumberBlock(std::span<const uint64_t> bins) {
    labels_.resize(layout_.growing_axes().size());
    for (size_t i = 0; i < labels_.size(); ++i) {
      const size_t axis = layout_.growing_axes()[i];
      labels_[i] = BinLabel(spec_.axes[axis], bins[axis]);
    }
    if (const std::optional<uint64_t> known = blocks_.Find(labels_)) return *known;
    for (const Label& label : labels_) bytes_ += kEntryBytes + LabelText(label).size();
    return blocks_.Number(labels_);
  }

  absl::Status AddRun(std::span<const uint64_t> bins, std::span<const Word> words) {
    const uint64_t block = layout_.grows() ? NumberBlock(bins) : 0;
    const uint64_t cell = block * layout_.cells_per_block() + layout_.OffsetOf(bins);
    const uint64_t count = words.size() / layout_.cell_words();
    const bool follows = !runs_.empty() && runs_.back().first + runs_.back().count == cell &&
                         cell % layout_.cells_per_block() != 0;
    if (!follows) runs_.push_back({cell, 0});
    runs_.back().count += count;
    words_.insert(words_.end(), words.begin(), words.end());
    bytes_ += words.size_bytes() + count * sizeof(uint64_t);  // At worst each has its index.
    const bool full = bytes_ >= kSentBatchBytes || blocks_.size() >= layout_.max_blocks();
    return full ? Flush() : absl::OkStatus();
  }

  const std::string& name_;
  const Layout& layout_;
  const Spec& spec_;
  Task& task_;
  const AfterBatch& after_;
  BlockLabels labels_;
  Numbering<BlockLabels> blocks_;
  std::vector<Run> runs_;
  std::vector<Word> words_;
  uint64_t bytes_ = 0;
};

// For each histogram, the different sets of labels that tasks have filled.
using FilledByName = std::map<std::string, std::vector<const FilledHistogram*>>;

FilledByName ListFilled(std::span<const LedgerEntry> ledger) {
  FilledByName by_name;
  std::set<const FilledHistogram*> listed;
  for (const LedgerEntry& entry : ledger) {
    if (!entry.contents) continue;
    for (const auto& filled : entry.contents->histograms) {
      if (listed.insert(filled.get()).second) by_name[filled->name].push_back(filled.get());
    }
  }
  return by_name;
}

absl::Status SendHistogram(const FileReader& file, size_t position,
                           std::span<const FilledHistogram* const> filled, const FileTarget& book,
                           Task& task, const AfterBatch& after, const Watcher& watcher) {
  const StoredHistogram& stored = file.contents().histograms[position];
  BF_ASSIGN_OR_RETURN(const std::shared_ptr<const Layout> layout, book.find_layout(stored.name));
  Spec spec = layout->spec();
  absl::Status merged = MergeAxes(spec, stored.spec());
  for (const size_t axis : layout->fixed_axes()) {
    if (spec.axes[axis].size() == layout->axes()[axis].size()) continue;
    merged.Update(Invalid(layout->DescribeAxis(axis), " has other labels, and does not grow"));
  }
  // A ledger lists labels by growing axis, and a drop notices a mismatch only by their number.
  const std::vector<size_t>& growing = stored.layout->growing_axes();
  if (!filled.empty() && growing.size() == layout->growing_axes().size() &&
      growing != layout->growing_axes()) {
    merged.Update(Invalid("other axes grow"));
  }
  BF_RETURN_IF_ERROR(
      file.AnnotateWithFile(Annotate(merged, "compared with book '", book.name, "'"), position));
  if (IsNotedWeighted(stored.spec())) NoteWeighted(spec);
  CellSender sender(stored.name, *layout, spec, task, after);
  BF_RETURN_IF_ERROR(sender.AddLabels(filled));
  const CellRowSink sink =
      AlignLabels(spec, stored.spec(), std::bind_front(&CellSender::Add, &sender));
  BF_RETURN_IF_ERROR(file.ReadCells(position, sink, watcher));
  return file.AnnotateWithFile(sender.Flush(), position);
}

// The entries of a batch share their histograms, of which `listed` has those so far.
uint64_t EstimateBytes(const LedgerEntry& entry, std::set<const FilledHistogram*>& listed) {
  uint64_t bytes = kEntryBytes + entry.key.name.size();
  if (!entry.contents) return bytes;
  for (const auto& filled : entry.contents->histograms) {
    bytes += sizeof(uint32_t);
    if (!listed.insert(filled.get()).second) continue;
    bytes += kEntryBytes + filled->name.size();
    for (const std::vector<Label>& labels : filled->labels) {
      for (const Label& label : labels) bytes += kEntryBytes + LabelText(label).size();
    }
  }
  return bytes + entry.contents->summary.size();
}

}  // namespace

absl::Status SendFile(const FileReader& file, std::span<const LedgerEntry> ledger,
                      const FileTarget& book, Task& task, const AfterBatch& after,
                      const Watcher& watcher) {
  for (size_t first = 0, end = 0; first < ledger.size(); first = end) {
    uint64_t bytes = 0;
    std::set<const FilledHistogram*> listed;
    while (end < ledger.size() && bytes < kSentBatchBytes)
      bytes += EstimateBytes(ledger[end++], listed);
    BF_RETURN_IF_ERROR(task.AddEntries(ledger.subspan(first, end - first)));
    BF_RETURN_IF_ERROR(after(bytes));
  }
  FilledByName filled = ListFilled(ledger);
  for (size_t i = 0; i < file.contents().histograms.size(); ++i) {
    const std::string& name = file.contents().histograms[i].name;
    if (book.histograms && !book.histograms->contains(name)) continue;
    BF_RETURN_IF_ERROR(SendHistogram(file, i, filled[name], book, task, after, watcher));
  }
  return absl::OkStatus();
}

Booking BookingOf(const StoredHistogram& stored) {
  Booking booking = {stored.name, stored.spec(), stored.placement};
  // Only a block can create labels, and there is none while an axis is empty.
  if (CountCells(ExtentsOf(booking.spec)) == 0) return booking;
  for (const size_t axis : stored.layout->growing_axes()) {
    Axis& own = booking.spec.axes[axis];
    own.labels = stored.booked_labels[axis];
    // A merge of files that were booked far apart may span more than a book can grow.
    if (std::max(own.grown.below, own.grown.above) <= kMaxGrownBins) own = own.AsBooked();
  }
  return booking;
}

}  // namespace binfleet
