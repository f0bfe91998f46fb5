// The commands that write and read snapshot files.
#include "client/cli/commands.h"
#include "client/cli/progress_bar.h"
#include "client/cli/stop_signal.h"
#include "client/cli/text.h"
#include "client/formats/io/python_helper.h"
#include "client/formats/snapshot.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Shows progress, and turns a signal into an error, so that the work cleans up after itself.
template <typename Work>
auto Watched(const Work& work) {
  CatchStopSignals();
  ProgressBar bar;
  PythonHelper python;
  return work(Watcher{.interrupted = StopRequested,
                      .progress = std::bind_front(&ProgressBar::Update, &bar),
                      .convert_root = [&](const std::string& path, const std::string& output) {
                        return python.Ask("a ROOT file", {"convert", path, output}).status();
                      }});
}

Watcher WarningOfUnfinished(Watcher watcher) {
  watcher.unfinished = [](const std::string& file) {
    Report(file, ": unfinished; its job failed or is still running, so it may lack tasks")
        .IgnoreError();
  };
  return watcher;
}

absl::Status ReportSkipped(const std::string& file) {
  return Report(file, ": skipped, already counted (if another job wrote the same bytes, give ",
                "--count-copies)");
}

}  // namespace

absl::Status RunSnapshot(const Fleet& fleet, const std::string& book, const std::string& output,
                         const FileOptions& options) {
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_RETURN_IF_ERROR(Watched(
      [&](const Watcher& watcher) { return WriteSnapshot(opened, output, watcher, options); }));
  return Report("wrote ", FormatCount(opened.histograms().size(), "histogram"), " to ", output);
}

absl::Status RunRestore(const Fleet& fleet, const RestoreArguments& arguments,
                        const FileOptions& options) {
  const std::string& book = arguments.book;
  const std::string& file = arguments.file;
  if (!arguments.add) {
    const auto restore = [&](const Watcher& watcher) {
      return RestoreBook(fleet, book, file, WarningOfUnfinished(watcher));
    };
    BF_ASSIGN_OR_RETURN(const Book made, Watched(restore));
    return Report("restored ", book, " with ", FormatCount(made.histograms().size(), "histogram"));
  }
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  const auto add = [&](const Watcher& watcher) {
    return AddFileToBook(opened, file, WarningOfUnfinished(watcher), options);
  };
  BF_ASSIGN_OR_RETURN(const Outcome outcome, Watched(add));
  return outcome == Outcome::kCounted ? Report(file, ": added to ", book) : ReportSkipped(file);
}

absl::Status RunMerge(const std::vector<std::string>& inputs, const std::string& output,
                      const FileOptions& options) {
  std::vector<std::string> skipped;
  BF_RETURN_IF_ERROR(Watched([&](Watcher watcher) {
    watcher.skipped = [&](const std::string& path) { skipped.push_back(path); };
    return MergeFiles(inputs, output, WarningOfUnfinished(watcher), options);
  }));
  for (const std::string& path : skipped) BF_RETURN_IF_ERROR(ReportSkipped(path));
  return Report("merged ", FormatCount(inputs.size() - skipped.size(), "file"), " into ", output);
}

}  // namespace binfleet
