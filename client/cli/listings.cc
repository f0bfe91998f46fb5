// The commands that list books and their ledgers.
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "client/formats/uhi/ledger_text.h"
#include "core/bytes.h"
#include "core/spec.h"
#include "core/status.h"

namespace binfleet {
namespace {

// "1,000", or "812 of 1,000".
std::string FormatCoverage(const BookSummary& book, const BookSummary::Histogram& histogram) {
  const std::string all = FormatCount(book.tasks);
  return histogram.tasks >= book.tasks ? all : FormatCount(histogram.tasks) + " of " + all;
}

void WriteBooks(const std::vector<BookSummary>& books, JsonWriter& json) {
  json.BeginArray();
  for (const BookSummary& book : books) {
    json.BeginObject();
    json.Key("name").Value(book.ref.name);
    json.Key("tasks").Value(book.tasks);
    json.Key("damage").Value(book.damage);
    json.Key("histograms").BeginArray();
    for (const BookSummary::Histogram& histogram : book.histograms) {
      json.BeginObject();
      json.Key("name").Value(histogram.name);
      json.Key("storage").Value(StorageName(histogram.storage));
      json.Key("placement").Value(PlacementName(histogram.placement));
      json.Key("cells").Value(histogram.cells);
      json.Key("bytes").Value(histogram.bytes);
      json.Key("tasks").Value(histogram.tasks);
      json.EndObject();
    }
    json.EndArray();
    json.EndObject();
  }
  json.EndArray();
}

}  // namespace

absl::Status RunLs(const Fleet& fleet, bool json) {
  BF_ASSIGN_OR_RETURN(const std::vector<BookSummary> books, fleet.ListBooks());
  if (json) return PrintJson([&](JsonWriter& out) { WriteBooks(books, out); });
  if (books.empty()) return Print("no books\n");
  std::vector<std::vector<std::string>> rows = {
      {"HISTOGRAM", "STORAGE", "PLACEMENT", "CELLS", "MEMORY", "TASKS"}};
  std::string damage;
  for (const BookSummary& book : books) {
    for (const BookSummary::Histogram& histogram : book.histograms) {
      rows.push_back({book.ref.name + "/" + histogram.name, StorageName(histogram.storage),
                      PlacementName(histogram.placement), FormatCount(histogram.cells),
                      FormatBytes(histogram.bytes), FormatCoverage(book, histogram)});
    }
    if (book.histograms.empty()) {
      rows.push_back(
          {book.ref.name + "/", "-", "-", "0", FormatBytes(0.0), FormatCount(book.tasks)});
    }
    if (book.damage.empty()) continue;
    damage += Printable(book.ref.name + " is damaged: " + book.damage) + "\n";
  }
  return Print(FormatTable(rows) + damage);
}

absl::Status RunCoverage(const Fleet& fleet, const std::string& book, bool json) {
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_ASSIGN_OR_RETURN(const BookSummary summary, opened.Summarize());
  if (json) {
    return PrintJson([&](JsonWriter& out) {
      out.BeginObject();
      for (const auto& histogram : summary.histograms)
        out.Key(histogram.name).Value(histogram.tasks);
      out.EndObject();
    });
  }
  std::vector<std::vector<std::string>> rows = {{"HISTOGRAM", "TASKS"}};
  for (const BookSummary::Histogram& histogram : summary.histograms) {
    rows.push_back({histogram.name, FormatCoverage(summary, histogram)});
  }
  return Print(FormatTable(rows));
}

absl::Status RunTasks(const Fleet& fleet, const std::string& book, bool json) {
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  BF_ASSIGN_OR_RETURN(const std::vector<TaskKey> tasks, opened.ListTasks());
  if (json) return PrintJson([&](JsonWriter& out) { WriteLedger(tasks, out); });
  std::string text;
  for (const TaskKey& task : tasks) {
    text += Printable(task.name);
    if (task.range) absl::StrAppend(&text, " [", task.range->start, ", ", task.range->stop, ")");
    text += '\n';
  }
  return Print(text);
}

}  // namespace binfleet
