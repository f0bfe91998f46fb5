#include "core/repeat_policy.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/stable_hash.h"
#include "core/status.h"
#include "core/task_summary.h"
#include "core/url.h"

namespace binfleet {
namespace {

absl::Status CheckLocation(const Attempt& attempt, const Ledger& ledger) {
  const std::string* counted = ledger.NameAt(attempt.options.location);
  if (counted == nullptr || ledger.HasName(attempt.key.name)) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat(
      "the input of ", DescribeTask({attempt.key.name}),
      " has been rewritten or has grown since its path counted; reset the book to count it afresh "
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
      ". Give other work another key, reset the book to start again, or set allow_changes to keep "
      "what counted first"));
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
                             const Ledger& ledger) {
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, FindEntries(attempt, ledger));
  const TaskOptions& options = attempt.options;
  const bool any_code = options.allow_changes || options.fingerprint == 0;
  std::set<std::string> missing(histograms.begin(), histograms.end());
  for (const size_t position : positions) {
    const std::optional<TaskContents> counted = ledger.entry(position).contents;
    if (!counted) return true;
    if (any_code || counted->fingerprint == options.fingerprint) {
      for (const auto& filled : counted->histograms) missing.erase(filled->name);
    } else if (histograms.empty()) {
      return false;
    }
  }
  return !positions.empty() && missing.empty();
}

absl::StatusOr<bool> IsDuplicateByKey(const Attempt& attempt, const Ledger& ledger) {
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, FindEntries(attempt, ledger));
  return std::ranges::any_of(positions, [&](size_t at) { return !ledger.entry(at).contents; });
}

absl::StatusOr<Verdict> Judge(const Attempt& attempt, std::span<const HistogramDigest> digests,
                              const Ledger& ledger) {
  BF_ASSIGN_OR_RETURN(const std::vector<size_t> positions, FindEntries(attempt, ledger));
  const TaskOptions& options = attempt.options;
  std::vector<TaskContents> counted;
  for (const size_t position : positions) {
    std::optional<TaskContents> contents = ledger.entry(position).contents;
    if (!contents || IsRetry(attempt, *contents, digests)) return Verdict();
    counted.push_back(*std::move(contents));
  }
  Verdict verdict = {.new_key = positions.empty()};
  std::set<std::string_view> have_counted;
  TaskNumbers numbers = attempt.numbers;
  for (size_t i = 0; i < counted.size(); ++i) {
    BF_ASSIGN_OR_RETURN(const bool equal, CheckRepeat(attempt, counted[i], digests));
    if (equal && options.fingerprint != 0 && options.fingerprint != counted[i].fingerprint) {
      verdict.confirmed.push_back(positions[i]);
    }
    for (const auto& filled : counted[i].histograms) have_counted.insert(filled->name);
    numbers = WithoutNamesOf(numbers, counted[i].numbers);
  }
  std::vector<HistogramDigest> added;
  for (const HistogramDigest& digest : digests) {
    if (!have_counted.contains(digest.filled->name)) added.push_back(digest);
  }
  if (!verdict.new_key && added.empty() && numbers.empty()) return verdict;
  TaskContents contents = SummarizeTask(added);
  contents.fingerprint = options.fingerprint;
  contents.run = options.run;
  contents.numbers = std::move(numbers);
  verdict.entry = {attempt.key, std::move(contents), options.location};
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

}  // namespace binfleet
