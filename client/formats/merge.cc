// Merging takes two passes, with one input open at a time: the first finds all the labels and makes
// every check that needs no cells, and the second adds up the cells.
#include <filesystem>
#include <set>
#include <utility>

#include "client/formats/cells/alignment.h"
#include "client/formats/file_reader.h"
#include "client/formats/file_writer.h"
#include "client/formats/snapshot.h"
#include "core/ledger.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "core/variance.h"

namespace binfleet {
namespace {

class Merge {
 public:
  Merge(std::string first_path, FileWriter& output, const Watcher& watcher)
      : first_path_(std::move(first_path)), output_(output), watcher_(watcher) {}

  absl::Status Survey(const std::string& path) {
    std::error_code error;
    if (std::filesystem::is_fifo(path, error)) {
      return Invalid(path, ": it is a pipe, and a merge reads each input twice");
    }
    BF_ASSIGN_OR_RETURN(const FileReader file,
                        FileReader::Open(path, output_.scratch_folder(), watcher_));
    if (!paths_.insert(std::filesystem::canonical(path, error)).second) {
      return Invalid(path, ": it is given twice, so its tasks would count twice");
    }
    const Contents& contents = file.contents();
    if (histograms_.empty()) {
      book_ = contents.book;
      histograms_ = contents.histograms;
      for (const StoredHistogram& histogram : histograms_) specs_.push_back(histogram.spec());
    }
    BF_RETURN_IF_ERROR(UniteAll(file, path).status());
    std::vector<LedgerEntry> entries;
    for (const TaskKey& key : contents.ledger) entries.push_back({key});
    BF_RETURN_IF_ERROR(
        Annotate(ledger_.CheckAllNew(entries), path, ": it shares a task with an earlier input"));
    for (const LedgerEntry& entry : entries) ledger_.Record(entry);
    surveyed_.push_back(contents.ledger.size());
    return absl::OkStatus();
  }

  absl::Status Begin() {
    for (size_t i = 0; i < histograms_.size(); ++i) {
      SortLabels(specs_[i]);
      absl::StatusOr<std::shared_ptr<const Layout>> layout = Layout::Create(specs_[i]);
      BF_RETURN_IF_ERROR(Annotate(layout.status(), "the sum of '", histograms_[i].name, "'"));
      histograms_[i].layout = *std::move(layout);
      BF_RETURN_IF_ERROR(output_.AddHistogram(histograms_[i]));
    }
    return absl::OkStatus();
  }

  absl::Status Add(const std::string& path, size_t input, bool last) {
    BF_ASSIGN_OR_RETURN(const FileReader file,
                        FileReader::Open(path, output_.scratch_folder(), watcher_));
    BF_ASSIGN_OR_RETURN(const std::vector<size_t> targets, UniteAll(file, path));
    bool changed = file.contents().ledger.size() != surveyed_[input];
    for (const size_t target : targets) {
      changed = changed || ExtentsOf(specs_[target]) != ExtentsOf(histograms_[target].spec());
    }
    if (changed) return Invalid(path, ": it changed during the merge");
    for (size_t i = 0; i < targets.size(); ++i) {
      const StripSink sink =
          AlignLabels(specs_[targets[i]], file.contents().histograms[i].spec(),
                      std::bind_front(&FileWriter::AddCells, &output_, targets[i]));
      BF_RETURN_IF_ERROR(file.ReadCells(i, sink, watcher_));
    }
    std::vector<TaskKey> keys;
    for (size_t i = 0; last && i < ledger_.size(); ++i) keys.push_back(ledger_.key(i));
    return last ? output_.Commit(book_, keys, watcher_) : output_.Compact(watcher_);
  }

 private:
  // Returns the place in the output of each of the file's histograms.
  absl::StatusOr<std::vector<size_t>> UniteAll(const FileReader& file, const std::string& path) {
    const std::vector<StoredHistogram>& found = file.contents().histograms;
    absl::StatusOr<std::vector<size_t>> targets =
        MatchNames(NamesOf(found), NamesOf(histograms_), first_path_);
    BF_RETURN_IF_ERROR(Annotate(targets.status(), path));
    for (size_t i = 0; i < found.size(); ++i) {
      const absl::Status united = Unite(specs_[(*targets)[i]], found[i].spec());
      BF_RETURN_IF_ERROR(file.Blame(Annotate(united, "compared with ", first_path_), i));
      if (IsNotedWeighted(found[i].spec())) NoteWeighted(specs_[(*targets)[i]]);
    }
    return targets;
  }

  const std::string first_path_;
  FileWriter& output_;
  const Watcher& watcher_;
  std::set<std::filesystem::path> paths_;
  std::vector<size_t> surveyed_;  // The size of each input's ledger.
  std::string book_;
  std::vector<StoredHistogram> histograms_;
  std::vector<Spec> specs_;  // With the labels of all inputs so far.
  Ledger ledger_;
};

}  // namespace

absl::Status MergeFiles(std::span<const std::string> inputs, const std::string& output,
                        const Watcher& watcher) {
  if (inputs.empty()) return Invalid("a merge needs at least one file");
  BF_ASSIGN_OR_RETURN(const std::unique_ptr<FileWriter> file, FileWriter::Create(output));
  Merge merge(inputs[0], *file, watcher);
  for (const std::string& path : inputs) BF_RETURN_IF_ERROR(merge.Survey(path));
  BF_RETURN_IF_ERROR(merge.Begin());
  for (size_t i = 0; i < inputs.size(); ++i) {
    BF_RETURN_IF_ERROR(merge.Add(inputs[i], i, /*last=*/i + 1 == inputs.size()));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
