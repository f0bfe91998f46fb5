// Merging takes two passes, with one input open at a time: the first finds all the labels and makes
// every check that needs no cells, and the second adds up the cells.
#include <algorithm>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>

#include "client/formats/cells/alignment.h"
#include "client/formats/file_reader.h"
#include "client/formats/file_writer.h"
#include "client/formats/replacement.h"
#include "client/formats/snapshot.h"
#include "client/formats/sources.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "core/variance.h"

namespace binfleet {
namespace {

class Merge {
 public:
  Merge(const std::string& path, FileWriter& output, const Watcher& watcher,
        const FileOptions& options)
      : output_(output),
        old_output_(FileStamp::Of(path)),
        watcher_(watcher),
        // An input that is skipped may be unfinished, and do no harm.
        report_unfinished_(std::exchange(watcher_.unfinished, nullptr)),
        guard_(path, output.scratch_folder(), options.force, watcher_),
        options_(options) {}

  absl::Status Run(std::span<const std::string> paths) {
    for (const std::string& path : paths) BF_RETURN_IF_ERROR(Survey(path));
    BF_RETURN_IF_ERROR(ChooseInputs());
    BF_RETURN_IF_ERROR(CheckNoneWasRewritten());
    const std::vector<std::string> names = NamesOf(histograms_);
    BF_RETURN_IF_ERROR(guard_.Check(work_, names));
    BF_RETURN_IF_ERROR(BeginOutput());
    std::vector<LedgerEntry> ledger;
    for (Input& input : inputs_) {
      if (input.skipped) continue;
      BF_RETURN_IF_ERROR(output_.Compact(watcher_));
      BF_RETURN_IF_ERROR(Add(input));
      std::ranges::move(input.ledger, std::back_inserter(ledger));
    }
    BF_RETURN_IF_ERROR(output_.Write({book_}, std::move(ledger), watcher_));
    BF_RETURN_IF_ERROR(guard_.Check(work_, names));
    BF_RETURN_IF_ERROR(output_.Commit());
    for (const Input& input : inputs_) {
      if (input.skipped && watcher_.skipped) watcher_.skipped(input.path);
      if (!input.skipped && input.unfinished && report_unfinished_) report_unfinished_(input.path);
    }
    return absl::OkStatus();
  }

 private:
  struct Input {
    std::string path;
    std::optional<FileStamp> stamp;
    bool plain;
    bool unfinished;
    std::vector<LedgerEntry> ledger;
    bool skipped = false;
    bool rewritten = false;  // Another input holds other bytes that were at this path.
  };
  struct MergedHistogram {
    Spec spec;  // With the labels of all inputs so far.
    std::string first_path;
  };

  absl::Status Survey(const std::string& path) {
    if (std::error_code error; std::filesystem::is_fifo(path, error)) {
      return Invalid(path, ": it is a pipe, and a merge reads each input twice");
    }
    const std::optional<FileStamp> stamp = FileStamp::Of(path);
    BF_ASSIGN_OR_RETURN(const FileReader file,
                        FileReader::Open(path, output_.scratch_folder(), watcher_));
    if (stamp && stamp == old_output_) guard_.Approve(*stamp);
    const Contents& contents = file.contents();
    if (inputs_.empty()) book_ = contents.book;
    for (size_t i = 0; i < contents.histograms.size(); ++i) {
      BF_RETURN_IF_ERROR(file.AnnotateWithFile(Include(contents.histograms[i], path), i));
    }
    BF_ASSIGN_OR_RETURN(std::vector<LedgerEntry> ledger, file.ReadLedger(watcher_));
    inputs_.push_back({path, stamp, contents.version == 0, contents.unfinished, std::move(ledger)});
    return absl::OkStatus();
  }

  absl::Status Include(const StoredHistogram& histogram, const std::string& path) {
    const auto [position, added] = positions_.emplace(histogram.name, sums_.size());
    if (added) {
      histograms_.push_back(histogram);
      sums_.push_back({histogram.spec(), path});
    }
    MergedHistogram& sum = sums_[position->second];
    if (IsNotedWeighted(histogram.spec())) NoteWeighted(sum.spec);
    return Annotate(MergeAxes(sum.spec, histogram.spec()), "compared with ", sum.first_path);
  }

  // First the inputs with a task that no other has, since they cannot be skipped. Then those that
  // hold more, since they may contain others.
  std::vector<Input*> InOrderOfChoice() {
    using Key = std::pair<std::string_view, std::optional<EntryRange>>;
    std::map<Key, const Input*> sole_holders;
    for (const Input& input : inputs_) {
      for (const LedgerEntry& entry : input.ledger) {
        if (entry.source) continue;
        const auto holder =
            sole_holders.try_emplace({entry.key.name, entry.key.range}, &input).first;
        if (holder->second != &input) holder->second = nullptr;
      }
    }
    std::map<const Input*, std::pair<bool, size_t>> ranks;
    for (const auto& [key, holder] : sole_holders) ranks[holder].first = true;
    std::vector<Input*> order;
    order.reserve(inputs_.size());
    for (Input& input : inputs_) {
      order.push_back(&input);
      for (const LedgerEntry& entry : input.ledger) {
        if (IsPathEntry(entry)) continue;
        ranks[&input].second +=
            std::max<size_t>(entry.contents ? entry.contents->histograms.size() : 0, 1);
      }
    }
    std::ranges::stable_sort(order, std::greater<>(), [&](Input* input) { return ranks[input]; });
    return order;
  }

  // Takes the inputs that are all new. Together they must contain the others, which are skipped.
  absl::Status ChooseInputs() {
    for (Input* input : InOrderOfChoice()) {
      if (options_.count_copies) work_.RenameCopies(input->ledger);
      input->skipped = work_.Contains(input->ledger) || !work_.CheckAllNew(input->ledger).ok();
      if (input->skipped) continue;
      input->rewritten =
          input->plain && !input->ledger.empty() && work_.HasFileAt(input->ledger[0]);
      work_.Add(input->ledger);
    }
    for (const Input& input : inputs_) {
      if (!input.skipped || work_.Contains(input.ledger)) continue;
      BF_RETURN_IF_ERROR(work_.CheckSameContents(input.path, input.ledger));
      return Invalid(input.path, ": other inputs hold a part of it: ",
                     work_.CheckAllNew(input.ledger).message(),
                     "; give only the latest snapshot of each book, and leave out totals that ",
                     "were merged from older ones");
    }
    return absl::OkStatus();
  }

  // `merge -o total total new` may find new work at an old path each time. But if the total comes
  // with parts that it holds, then the parts are being merged afresh, and one has been replaced.
  absl::Status CheckNoneWasRewritten() const {
    const auto rewritten = std::ranges::find_if(inputs_, &Input::rewritten);
    if (rewritten == inputs_.end() || std::ranges::none_of(inputs_, &Input::skipped)) {
      return absl::OkStatus();
    }
    return Invalid(rewritten->path, ": another input holds what this file held before it changed",
                   "; merge the parts without that total, or give just the total and the new work");
  }

  absl::Status BeginOutput() {
    for (size_t i = 0; i < histograms_.size(); ++i) {
      SortLabels(sums_[i].spec);
      absl::StatusOr<std::shared_ptr<const Layout>> layout = Layout::Create(sums_[i].spec);
      BF_RETURN_IF_ERROR(Annotate(layout.status(), "the sum of '", histograms_[i].name, "'"));
      histograms_[i].layout = *std::move(layout);
      BF_RETURN_IF_ERROR(output_.AddHistogram(histograms_[i]));
    }
    return absl::OkStatus();
  }

  absl::Status Add(const Input& input) {
    BF_ASSIGN_OR_RETURN(
        const FileReader file,
        FileReader::Open(input.path, output_.scratch_folder(), watcher_, input.plain));
    const auto changed = [&] { return Invalid(input.path, ": it changed during the merge"); };
    for (size_t i = 0; i < file.contents().histograms.size(); ++i) {
      const StoredHistogram& histogram = file.contents().histograms[i];
      const auto position = positions_.find(histogram.name);
      if (position == positions_.end()) return changed();
      const size_t target = position->second;
      Spec& spec = sums_[target].spec;
      // The stamp below has a coarse clock, and AlignLabels needs every label.
      if (!MergeAxes(spec, histogram.spec()).ok() ||
          ExtentsOf(spec) != ExtentsOf(histograms_[target].spec())) {
        return changed();
      }
      const CellRowSink sink = AlignLabels(
          spec, histogram.spec(), std::bind_front(&FileWriter::AddCells, &output_, target));
      BF_RETURN_IF_ERROR(file.ReadCells(i, sink, watcher_));
    }
    return FileStamp::Of(input.path) == input.stamp ? absl::OkStatus() : changed();
  }

  FileWriter& output_;
  const std::optional<FileStamp> old_output_;
  Watcher watcher_;
  const decltype(Watcher::unfinished) report_unfinished_;
  ReplacementGuard guard_;
  const FileOptions options_;
  std::vector<Input> inputs_;
  CountedWork work_;
  std::string book_;
  // Of the output. Each is as the first input that has it describes it.
  std::vector<StoredHistogram> histograms_;
  std::vector<MergedHistogram> sums_;
  std::map<std::string, size_t> positions_;
};

}  // namespace

absl::Status MergeFiles(std::span<const std::string> inputs, const std::string& output,
                        const Watcher& watcher, const FileOptions& options) {
  if (inputs.empty()) return Invalid("a merge needs at least one file");
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<FileWriter> file, FileWriter::Create(output));
  return Merge(output, *file, watcher, options).Run(inputs);
}

}  // namespace binfleet
