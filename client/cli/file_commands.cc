// The commands that write and read snapshot files.
#include "client/cli/commands.h"
#include "client/cli/progress_bar.h"
#include "client/cli/stop_signal.h"
#include "client/cli/text.h"
#include "client/formats/snapshot.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Shows progress, and turns a signal into an error, so that the work cleans up after itself.
template <typename Work>
auto Watched(const Work& work) {
  CatchStopSignals();
  ProgressBar bar;
  return work(Watcher{StopRequested, std::bind_front(&ProgressBar::Update, &bar)});
}

}  // namespace

absl::Status RunSnapshot(const Fleet& fleet, const std::string& book, const std::string& output) {
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_RETURN_IF_ERROR(Watched(std::bind_front(WriteSnapshot, opened, output)));
  return Report("wrote ", FormatCount(opened.histograms().size(), "histogram"), " to ", output);
}

absl::Status RunRestore(const Fleet& fleet, const RestoreArguments& arguments) {
  const auto& [book, file, add] = arguments;
  if (!add) {
    BF_ASSIGN_OR_RETURN(const Book made, Watched(std::bind_front(RestoreBook, fleet, book, file)));
    return Report("restored ", book, " with ", FormatCount(made.histograms().size(), "histogram"));
  }
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_ASSIGN_OR_RETURN(const Outcome outcome, Watched(std::bind_front(AddFileToBook, opened, file)));
  return Report(
      file + (outcome == Outcome::kCounted ? ": added to " + book : ": skipped, already counted"));
}

absl::Status RunMerge(const std::vector<std::string>& inputs, const std::string& output) {
  BF_RETURN_IF_ERROR(Watched(std::bind_front(MergeFiles, inputs, output)));
  return Report("merged ", FormatCount(inputs.size(), "file"), " into ", output);
}

}  // namespace binfleet
