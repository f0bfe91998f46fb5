#include "tests/disk/story.h"

#include <cstring>
#include <numeric>

#include "core/status.h"

namespace binfleet {
namespace {

constexpr int64_t kTile = 4096;
constexpr int64_t kWideTiles = 6;
constexpr int64_t kLabelledBins = 300;
constexpr int64_t kCountBins = 8;
constexpr int64_t kBulkBins = 40'000;
constexpr double kBulkWeight = 1 + 0x1p-30;  // It takes all eight bytes, and its sums are exact.

Axis Cells(int64_t bins) {
  Axis axis = Axis::Integer("x", 0, bins);
  axis.underflow = axis.overflow = false;
  return axis;
}

std::vector<Booking> Histograms() {
  const Axis process = Axis::StrCategory("process", {}, /*growth=*/true);
  return {{"wide", {{Cells(kWideTiles * kTile)}}, Placement::kSharded},
          {"labelled", {{process, Cells(kLabelledBins)}, Storage::kWeight}, Placement::kSharded},
          {"counts", {{Cells(kCountBins)}, Storage::kInt64}, Placement::kReplicated},
          {"bulk", {{Cells(kBulkBins)}}, Placement::kSharded}};
}

// Most tasks change two tiles, which make a delta. Some change all, which make a whole checkpoint.
std::vector<int64_t> WideCells(int number) {
  std::vector<int64_t> cells;
  for (int64_t i = 0; i < (number % 5 == 0 ? kWideTiles : 2); ++i) {
    cells.push_back((number + i) % kWideTiles * kTile + number);
  }
  return cells;
}

// Tasks that run at once share their label, so that the order of labels is known.
std::string LabelOf(int number) { return absl::StrCat("process ", number / 3); }

std::string Describe(const TaskKey& key) {
  return key.range ? absl::StrCat(key.name, ":", key.range->start, "-", key.range->stop) : key.name;
}

void AddTask(const Action& action, Facts& facts) {
  const int number = action.number;
  ++facts["tasks"];
  if (const std::optional<TaskKey> key = action.key()) ++facts["key " + Describe(*key)];
  for (const int64_t cell : WideCells(number)) facts[absl::StrCat("wide[", cell, "]")] += 0.5;
  if (action.is_large()) facts["bulk"] += kBulkWeight;
  facts[absl::StrCat("counts[", number % kCountBins, "]")] += 3;
  double& place = facts[LabelOf(number)];
  if (place == 0) place = ++facts["labels"];
  const auto cell = static_cast<int64_t>(place - 1) * kLabelledBins + number;
  facts[absl::StrCat("labelled[", cell, "]")] += number + 1;
}

absl::Status ObserveBook(const Book& book, Facts& facts) {
  BF_ASSIGN_OR_RETURN(const std::vector<TaskKey> keys, book.ListTasks());
  for (const TaskKey& key : keys) ++facts["key " + Describe(key)];
  for (const Booking& booking : book.histograms()) {
    BF_ASSIGN_OR_RETURN(const Histogram histogram, book.Read({booking.name}));
    for (const Label& label : histogram.spec.axes[0].labels) {
      facts[std::get<std::string>(label)] = ++facts["labels"];
    }
    const size_t width = CellWords(booking.spec.storage);
    const Word* const words = histogram.words.data();
    if (booking.name == "bulk") {
      facts["bulk"] = histogram.Summary(0).sum_of_weights;
      facts["bulk is uneven"] = std::memcmp(words, words + 1, (kBulkBins - 1) * sizeof(Word));
      continue;
    }
    for (size_t cell = 0, cells = histogram.cells(); cell < cells; ++cell) {
      if (words[cell * width] == 0) continue;
      facts[absl::StrCat(booking.name, "[", cell, "]")] = histogram.Summary(cell).sum_of_weights;
    }
  }
  return absl::OkStatus();
}

void AddBook(const std::string& book, const Facts& of_book, Facts& facts) {
  for (const auto& [fact, value] : of_book) {
    if (value != 0) facts[absl::StrCat(book, " ", fact)] = value;
  }
}

std::string Differences(Facts found, Facts expected) {
  for (const auto& [fact, value] : expected) found.try_emplace(fact);
  std::string text;
  for (const auto& [fact, value] : found) {
    if (value != expected[fact]) {
      absl::StrAppend(&text, "; ", fact, " is ", value, " and not ", expected[fact]);
    }
  }
  return text;
}

}  // namespace

std::optional<TaskKey> Action::key() const {
  const auto start = static_cast<uint64_t>(number) * 100;
  if (number % 3 == 0) return TaskKey{absl::StrCat("task ", number)};
  if (number % 3 == 1) return TaskKey{"a.root", EntryRange{start, start + 100}};
  return std::nullopt;
}

absl::Status Action::Run(const Fleet& fleet, bool duplicate) const {
  if (kind == Kind::kBook) return fleet.CreateBook(book, Histograms()).status();
  if (kind == Kind::kReset) return fleet.ResetBook({book}).status();
  if (kind == Kind::kDelete) return fleet.DeleteBook({book});
  BF_ASSIGN_OR_RETURN(const Book opened, fleet.OpenBook({book}));
  Task task = opened.NewTask(key());
  const std::vector<int64_t> cells = WideCells(number);
  BF_RETURN_IF_ERROR(task.Add("wide", {{cells}, 0.5}));
  BF_RETURN_IF_ERROR(task.Add("labelled", {{LabelOf(number), number}, number + 1}));
  BF_RETURN_IF_ERROR(task.Add("counts", {{number % kCountBins}, 3}));
  if (is_large()) {
    std::vector<int64_t> all(kBulkBins);
    std::iota(all.begin(), all.end(), 0);
    const std::vector<double> weights(kBulkBins, kBulkWeight);
    BF_RETURN_IF_ERROR(task.Add("bulk", {{all}, weights}));
  }
  BF_ASSIGN_OR_RETURN(const Outcome outcome, task.Commit());
  if (duplicate == (outcome == Outcome::kDuplicate)) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the ledger is wrong about task ", number));
}

absl::StatusOr<Facts> Observe(const Fleet& fleet, const std::string& only_book) {
  BF_ASSIGN_OR_RETURN(const std::vector<BookSummary> books, fleet.ListBooks());
  Facts facts;
  for (const BookSummary& summary : books) {
    if (!only_book.empty() && summary.ref.name != only_book) continue;
    Facts of_book = {{"generation", summary.ref.generation}, {"tasks", summary.tasks}};
    BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook(summary.ref));
    BF_RETURN_IF_ERROR(ObserveBook(book, of_book));
    AddBook(summary.ref.name, of_book, facts);
  }
  return facts;
}

Facts Predict(const Story& story, const std::string& only_book) {
  std::map<std::string, Facts> books;
  for (const Action& action : story) {
    if (!only_book.empty() && action.book != only_book) continue;
    if (action.kind == Action::Kind::kFill) {
      AddTask(action, books[action.book]);
    } else if (action.kind == Action::Kind::kDelete) {
      books.erase(action.book);
    } else {
      books[action.book] = {{"generation", books[action.book]["generation"] + 1}};
    }
  }
  Facts facts;
  for (const auto& [book, of_book] : books) AddBook(book, of_book, facts);
  return facts;
}

absl::StatusOr<Story> Explain(const Facts& facts, const Story& story, size_t moment) {
  Story counted;
  // Each bit of the choice is one action that was under way.
  for (uint32_t choice = 0, choices = 1; choice < choices; ++choice) {
    counted.clear();
    choices = 1;
    for (const Action& action : story) {
      if (action.begun > moment) continue;
      const bool certain = action.acknowledged <= moment;
      if (certain || (choice & choices) == 0) counted.push_back(action);
      if (!certain) choices *= 2;
    }
    if (Predict(counted) == facts) return counted;
  }
  return absl::InternalError("wrong answer" + Differences(facts, Predict(counted)));
}

}  // namespace binfleet
