// The commands that make, fill, read and remove a book.
#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/inline_spec.h"
#include "client/cli/plot.h"
#include "client/cli/progress_bar.h"
#include "client/cli/show_selection.h"
#include "client/cli/text.h"
#include "client/formats/file_reader.h"
#include "client/formats/json/file_writer.h"
#include "core/status.h"

namespace binfleet {
namespace {

absl::StatusOr<FileFillResult> FillFile(const Book& book, const std::string& path,
                                        const std::string& name, FileFillOptions options) {
  BF_ASSIGN_OR_RETURN(BufferedFile file,
                      path == "-" ? BufferedFile::StandardInput() : BufferedFile::Open(path));
  if (file.Size()) {
    std::error_code deleted;
    options.path = std::filesystem::canonical(path == "-" ? "/dev/stdin" : path, deleted);
  }
  ProgressBar bar;
  options.progress = std::bind_front(&ProgressBar::Update, &bar);
  return FillFromFile(book, std::move(file), name, options);
}

absl::StatusOr<std::vector<Booking>> BookingsOf(const BookArguments& arguments) {
  std::vector<Booking> bookings;
  if (arguments.spec_file) {
    BF_ASSIGN_OR_RETURN(bookings, ReadTemplates(*arguments.spec_file));
  }
  for (const std::string& text : arguments.inline_specs) {
    BF_ASSIGN_OR_RETURN(bookings.emplace_back(), ParseInlineSpec(text));
    bookings.back().spec.storage = arguments.storage;
  }
  if (bookings.empty()) {
    return Invalid("a book needs --spec FILE.json, or histograms such as mass=M:120:60:120");
  }
  if (arguments.max_weight == 0) return Invalid("--max-weight must be positive");
  for (Booking& booking : bookings) {
    booking.placement = arguments.placement;
    booking.spec.reproducible = booking.spec.reproducible || arguments.reproducible;
    booking.spec.max_weight = arguments.max_weight.value_or(booking.spec.max_weight);
  }
  return bookings;
}

// Empty if all of the book's tasks have filled the histogram.
absl::StatusOr<std::string> DescribeShortfall(const Book& book, const std::string& histogram) {
  BF_ASSIGN_OR_RETURN(const BookSummary summary, book.Summarize());
  const auto found =
      std::ranges::find(summary.histograms, histogram, &BookSummary::Histogram::name);
  if (found == summary.histograms.end() || found->tasks >= summary.tasks) return "";
  return absl::StrCat("filled by ", FormatCount(found->tasks), " of ",
                      FormatCount(summary.tasks, "task"), "\n");
}

}  // namespace

absl::Status RunAdd(const Fleet& fleet, const BookArguments& arguments) {
  BF_ASSIGN_OR_RETURN(const std::vector<Booking> bookings, BookingsOf(arguments));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({arguments.book}));
  BF_RETURN_IF_ERROR(book.Add(bookings).status());
  const auto is_new = [&book](const Booking& booking) {
    return std::ranges::count(book.histograms(), booking.name, &Booking::name) == 0;
  };
  return Report("added ", FormatCount(std::ranges::count_if(bookings, is_new), "histogram"), " to ",
                arguments.book);
}

absl::Status RunBook(const Fleet& fleet, const BookArguments& arguments) {
  BF_ASSIGN_OR_RETURN(const std::vector<Booking> bookings, BookingsOf(arguments));
  BF_RETURN_IF_ERROR(fleet.CreateBook(arguments.book, bookings, arguments.exist_ok).status());
  return Report("booked ", arguments.book, " with ", FormatCount(bookings.size(), "histogram"));
}

absl::Status RunFill(const Fleet& fleet, const FillArguments& arguments) {
  if (arguments.options.key && arguments.files.size() > 1) {
    return Invalid("--key names one task, so it takes one file");
  }
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({arguments.book}));
  for (const std::string& path : arguments.files) {
    const std::string name = path == "-" ? "stdin" : path;
    BF_ASSIGN_OR_RETURN(const FileFillResult result, FillFile(book, path, name, arguments.options));
    const std::string outcome = result.outcome == Outcome::kCounted
                                    ? "counted " + FormatCount(result.rows, "row")
                                    : "skipped, already counted";
    BF_RETURN_IF_ERROR(Report(name, ": ", outcome, " as task ", result.key.name));
  }
  return absl::OkStatus();
}

absl::Status RunShow(const Fleet& fleet, const ShowArguments& arguments) {
  const std::pair<std::string, std::string> path =
      absl::StrSplit(arguments.path, absl::MaxSplits('/', 1));
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({path.first}));
  BF_ASSIGN_OR_RETURN(const Selection selection, SelectForShow(book, path.second, arguments));
  BF_ASSIGN_OR_RETURN(Histogram histogram, book.Read(selection));
  if (arguments.json) {
    return PrintJson([&](JsonWriter& json) { WriteUhi(std::move(histogram), json); });
  }
  histogram.Round();
  BF_ASSIGN_OR_RETURN(const std::string shortfall, DescribeShortfall(book, selection.histogram));
  return Print(Plot(path.first + "/" + selection.histogram, histogram, TerminalWidth()) +
               shortfall);
}

absl::Status RunDelete(const Fleet& fleet, const std::string& book) {
  BF_RETURN_IF_ERROR(fleet.DeleteBook({book}));
  return Report("deleted ", book);
}

}  // namespace binfleet
