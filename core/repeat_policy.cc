#include "core/repeat_policy.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/stable_hash.h"
#include "core/status.h"
#include "core/task_summary.h"
#include "core/url.h"

namespace binfleet {
namespace {

absl::Status CheckLocation(const Attempt& attempt, const Ledger& ledger) {
  const std::string* counted = ledger.NameAt(attempt.options.location);
  if (counted == nullptr || ledger.HasName(attempt.key.name)) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("the input of ", DescribeTask({attempt.key.name}),
                   " has been rewritten or has grown since its path counted; drop its labels or "
                   "reset the book to count it afresh "
                   "or, if none of its rows has counted, give it another key"));
}

absl::StatusOr<std::vector<size_t>> FindEntries(const Attempt& attempt, const Ledger& ledger) {
  BF_ASSIGN_OR_RETURN(std::vector<size_t> positions, ledger.Find(attempt.key));
  BF_RETURN_IF_ERROR(CheckLocation(attempt, ledger));
  return positions;
}

bool ShareALabel(const std::vector<Label>& a, const std::vector<Label>& b) {
  const auto in_b = [&b](const Label& label) { return std::ranges::binary_search(b, label); };
  return a.empty() || b.empty() || std::ranges::any_of(a, in_b);
}

// A retry may have other contents if the task uses random numbers. But a task that shares no
// histogram and labels with the first is different work, which got the same key by mistake.
bool IsRetry(const Attempt& attempt, const TaskContents& counted,
             std::span<const HistogramDigest> digests) {
  if (attempt.options.run == 0 || attempt.options.run != counted.run) return false;
  return digests.empty() || std::ranges::any_of(counted.histograms, [&](const auto& filled) {
           const HistogramDigest* digest = FindDigest(digests, filled->name);
           return digest != nullptr &&
                  std::ranges::equal(filled->labels, digest->filled->labels, ShareALabel);
         });
}

// Returns whether the contents are known to be equal.
absl::StatusOr<bool> CheckRepeat(const Attempt& attempt, const TaskContents& counted,
                                 std::span<const HistogramDigest> digests) {
  const TaskOptions& options = attempt.options;
  const size_t shared = std::ranges::count_if(counted.histograms, [&](const auto& filled) {
    return FindDigest(digests, filled->name) != nullptr;
  });
  Comparison comparison = {Comparison::Result::kUnknown,
                           "it filled more histograms then, so the two cannot be compared"};
  if (!options.partial || shared == counted.histograms.size()) {
    comparison = Compare(counted, digests);
  } else if (shared == 0 && attempt.numbers.empty()) {
    return false;
  }
  // A retry of a task that filled nothing may draw other random numbers too.
  const bool same_run = options.run != 0 && options.run == counted.run;
  if (comparison.result != Comparison::Result::kDifferent &&
      !(same_run && counted.histograms.empty())) {
    if (const auto difference = FindDifference(counted.numbers, attempt.numbers)) {
      comparison = {Comparison::Result::kDifferent, *difference};
    } else if (options.partial && shared == 0 && !counted.histograms.empty()) {
      return false;
    }
  }
  if (comparison.result == Comparison::Result::kSame) return true;
  const bool same_code = options.fingerprint == counted.fingerprint;
  if (options.allow_changes || (comparison.result == Comparison::Result::kUnknown && same_code)) {
    return false;
  }
  return absl::AlreadyExistsError(absl::StrCat(
      DescribeTask(attempt.key), " has already counted with other contents: ", comparison.reason,
      ". Give other work another key; drop its labels to redo one dataset, reset(name) to redo one "
      "histogram, or reset the book to start again; or set allow_changes to keep what counted "
      "first"));
}

// The histograms that the attempt is the first of its key to fill, and adds no cell to.
FilledHistograms ListLeftEmpty(const Attempt& attempt, std::span<const HistogramDigest> digests,
                               const KeyHistory& history, std::span<const BookedHistogram> booked) {
  FilledHistograms left_empty;
  const auto add = [&](const std::string& name) {
    if (FindDigest(digests, name) != nullptr || history.Filled(name)) return;
    left_empty.push_back(std::make_shared<const FilledHistogram>(FilledHistogram{name}));
  };
  std::ranges::for_each(attempt.touched, add);
  if (!attempt.touched.empty() || attempt.options.partial || !attempt.scope) return left_empty;
  // A job that finds no rows in its input may return before any fill.
  for (const BookedHistogram& histogram : booked) {
    if (IsInScope(histogram, *attempt.scope)) add(histogram.name);
  }
  return left_empty;
}

// A partial task says nothing of the histograms that an earlier one had no chance to fill.
std::shared_ptr<const TaskScope> ScopeToRecord(const Attempt& attempt, bool new_key) {
  const bool own = !attempt.options.partial || (new_key && !attempt.touched.empty());
  return own || !attempt.scope ? attempt.scope : std::make_shared<const TaskScope>();
}

}  // namespace

Attempt Normalize(Attempt attempt, const Ledger& ledger) {
  std::string& name = attempt.key.name;
  TaskOptions& options = attempt.options;
  if (ledger.HasName(options.former_name)) name = options.former_name;
  std::string redacted = RedactUrls(name);
  if (redacted != name && !ledger.HasName(name)) {
    // A URL's query may be all that distinguishes two inputs, so a skip needs the same query.
    if (options.fingerprint != 0) options.fingerprint = StableHash(name, options.fingerprint);
    name = std::move(redacted);
  }
  return attempt;
}

absl::StatusOr<bool> MaySkip(const Attempt& attempt, std::span<const std::string> histograms,
                             const Ledger& ledger, std::span<const BookedHistogram> booked) {
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, FindEntries(attempt, ledger));
  const TaskOptions& options = attempt.options;
  KeyHistory history = ledger.History(positions);
  const size_t of_other_code = std::erase_if(history.entries, [&](const LedgerEntry& entry) {
    return entry.contents && !options.allow_changes && options.fingerprint != 0 &&
           entry.contents->fingerprint != options.fingerprint;
  });
  if (history.entries.empty()) return false;
  if (histograms.empty()) return of_other_code == 0 && history.CountedForAll(booked);
  return std::ranges::all_of(histograms, [&](const auto& name) { return history.Filled(name); });
}

absl::StatusOr<bool> IsDuplicateByKey(const Attempt& attempt, const Ledger& ledger,
                                      std::span<const BookedHistogram> booked) {
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, FindEntries(attempt, ledger));
  const KeyHistory history = ledger.History(positions);
  const auto has_contents = [](const LedgerEntry& entry) { return entry.contents.has_value(); };
  const auto has_cells = [&](const BookedHistogram& one) { return history.HasCellsIn(one.name); };
  return !history.entries.empty() && std::ranges::none_of(history.entries, has_contents) &&
         std::ranges::all_of(booked, has_cells);
}

bool Verdict::duplicate() const {
  return !new_key &&
         (!entry || (entry->contents->histograms.empty() && entry->contents->numbers.empty()));
}

absl::StatusOr<Verdict> Judge(const Attempt& attempt, std::span<const HistogramDigest> digests,
                              const Ledger& ledger, std::span<const BookedHistogram> booked) {
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, FindEntries(attempt, ledger));
  const TaskOptions& options = attempt.options;
  const KeyHistory history = ledger.History(positions);
  const bool retry = std::ranges::any_of(history.entries, [&](const LedgerEntry& entry) {
    return entry.contents && IsRetry(attempt, *entry.contents, digests);
  });
  Verdict verdict = {.new_key = positions.empty()};
  TaskNumbers numbers = retry ? TaskNumbers() : attempt.numbers;
  for (size_t i = 0; i < positions.size() && !retry; ++i) {
    const std::optional<TaskContents>& counted = history.entries[i].contents;
    if (!counted) continue;
    BF_ASSIGN_OR_RETURN(const bool equal, CheckRepeat(attempt, *counted, digests));
    if (equal && options.fingerprint != 0 && options.fingerprint != counted->fingerprint) {
      verdict.confirmed.push_back(positions[i]);
    }
    numbers = WithoutNamesOf(numbers, counted->numbers);
  }
  // A retry adds only what has been added to the book, or reset, since the first attempt.
  std::vector<HistogramDigest> added;
  for (const HistogramDigest& digest : digests) {
    const std::string& name = digest.filled->name;
    const BookedHistogram* histogram = FindBooked(booked, name);
    if (retry && (histogram == nullptr || history.CountedFor(*histogram))) continue;
    if (!history.HasCellsIn(name)) added.push_back(digest);
  }
  // A repeat that was let pass with nothing in it has not done the work.
  if (digests.empty() && history.HasCells() && numbers.empty() && attempt.touched.empty()) {
    return verdict;
  }
  const std::shared_ptr<const TaskScope> scope = ScopeToRecord(attempt, verdict.new_key);
  const auto widens = [&](const BookedHistogram& histogram) {
    return scope != nullptr && IsInScope(histogram, *scope) && !history.CountedFor(histogram);
  };
  FilledHistograms left_empty = ListLeftEmpty(attempt, digests, history, booked);
  if (!verdict.new_key && added.empty() && numbers.empty() && left_empty.empty() &&
      std::ranges::none_of(booked, widens)) {
    return verdict;
  }
  TaskContents contents = SummarizeTask(added);
  contents.fingerprint = options.fingerprint;
  contents.run = options.run;
  contents.numbers = std::move(numbers);
  contents.left_empty = std::move(left_empty);
  verdict.entry = {attempt.key, std::move(contents), options.location, /*source=*/false, scope};
  return verdict;
}

std::optional<LedgerEntry> NewPathEntry(const Attempt& attempt, const Ledger& ledger) {
  const uint64_t location = attempt.options.location;
  if (location == 0 || ledger.NameAt(location) != nullptr) return std::nullopt;
  // With the range's start, books that hold other chunks of the file can still be merged.
  const uint64_t start = attempt.key.range.value_or(EntryRange()).start;
  const std::string name =
      absl::StrFormat("path:%016x:%016x:%d", location, StableHash(attempt.key.name), start);
  return LedgerEntry{.key = {name}, .location = location, .source = true};
}

std::optional<uint64_t> NameHashOfPath(const LedgerEntry& entry) {
  const std::vector<std::string> parts = absl::StrSplit(entry.key.name, ':');
  uint64_t hash = 0;
  const bool is_path = entry.source && parts.size() == 4 && parts[0] == "path";
  return is_path && absl::SimpleHexAtoi(parts[2], &hash) ? std::optional(hash) : std::nullopt;
}

}  // namespace binfleet
