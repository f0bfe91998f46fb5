// The commands that change a book's histograms or labels.
#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "core/status.h"

namespace binfleet {
namespace {

// The book's axes of that name say whether the text is a number.
Label ParseDroppedLabel(const Book& book, const std::string& axis, const std::string& text) {
  bool integers = false;
  for (const Booking& booking : book.histograms()) {
    const auto found = std::ranges::find(booking.spec.axes, axis, &Axis::name);
    integers |= found != booking.spec.axes.end() && found->kind == AxisKind::kIntCategory;
  }
  int64_t number = 0;
  return integers && absl::SimpleAtoi(text, &number) ? Label(number) : Label(text);
}

}  // namespace

absl::Status RunReset(const Fleet& fleet, const std::string& book,
                      const std::vector<std::string>& histograms) {
  if (histograms.empty()) {
    BF_RETURN_IF_ERROR(fleet.ResetBook({book}).status());
    return Report("reset ", book);
  }
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_RETURN_IF_ERROR(opened.Reset(histograms).status());
  return Report("reset ", absl::StrJoin(histograms, ", "), " in ", book);
}

absl::Status RunRemove(const Fleet& fleet, const std::string& book,
                       const std::vector<std::string>& histograms) {
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_RETURN_IF_ERROR(opened.Remove(histograms).status());
  return Report("removed ", absl::StrJoin(histograms, ", "), " from ", book);
}

absl::Status RunDrop(const Fleet& fleet, const std::string& book,
                     const std::vector<std::string>& labels) {
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  LabelSelection selection;
  for (const std::string& text : labels) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) return Invalid("drop takes AXIS=LABEL, not '", text, "'");
    const std::string axis = text.substr(0, equals);
    selection[axis].insert(ParseDroppedLabel(opened, axis, text.substr(equals + 1)));
  }
  BF_ASSIGN_OR_RETURN(const Book edited, opened.Drop(selection));
  BF_ASSIGN_OR_RETURN(const BookSummary summary, edited.Summarize());
  return Report("dropped ", DescribeSelection(selection), " from ", book, ", which keeps ",
                FormatCount(summary.tasks, "task"));
}

}  // namespace binfleet
