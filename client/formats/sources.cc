#include "client/formats/sources.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/formats/io/content_hash.h"
#include "core/status.h"
#include "core/task_summary.h"

namespace binfleet {
namespace {

constexpr char kFilePrefix[] = "file:";
constexpr char kBookPrefix[] = "book:";
constexpr char kSnapshotPrefix[] = "snapshot:";
constexpr char kPathPrefix[] = "path:";
constexpr char kConflictPayload[] = "binfleet/conflict";

std::string GenerationName(const BookRef& book) {
  return absl::StrFormat("%016x:%d", book.id, book.generation);
}

LedgerEntry SourceEntry(std::string name) { return {.key = {std::move(name)}, .source = true}; }

struct SnapshotCut {
  std::string generation;
  uint64_t ledger_size = 0;
  std::string last_removal;
};

std::optional<SnapshotCut> ParseSnapshotCut(const LedgerEntry& entry) {
  if (!entry.source || !absl::StartsWith(entry.key.name, kSnapshotPrefix)) return std::nullopt;
  const std::vector<std::string> parts = absl::StrSplit(entry.key.name, ':');
  uint64_t ledger_size = 0;
  if (parts.size() < 5 || !absl::SimpleAtoi(parts[3], &ledger_size)) return std::nullopt;
  return SnapshotCut{absl::StrCat(parts[1], ":", parts[2]), ledger_size,
                     parts.size() > 5 ? parts[5] : ""};
}

std::set<std::string_view> HistogramsOf(std::span<const TaskContents> entries) {
  std::set<std::string_view> names;
  for (const TaskContents& contents : entries) {
    for (const auto& filled : contents.histograms) names.insert(filled->name);
  }
  return names;
}

// Leaves out the entries that share no histogram with `others`.
void KeepShared(std::vector<TaskContents>& entries, std::span<const TaskContents> others) {
  const std::set<std::string_view> names = HistogramsOf(others);
  std::erase_if(entries, [&](const TaskContents& contents) {
    return std::ranges::none_of(contents.histograms,
                                [&](const auto& filled) { return names.contains(filled->name); });
  });
}

// Without the histograms that `other` had no chance to fill. All entries must have contents.
std::vector<TaskContents> ContentsWithin(const KeyHistory& own, const KeyHistory& other) {
  std::vector<TaskContents> all;
  for (const LedgerEntry& entry : own.entries) {
    std::set<std::string> outside;
    for (const auto& filled : entry.contents->histograms) {
      if (!other.CountedFor({filled->name})) outside.insert(filled->name);
    }
    EraseFromContents(outside, all.emplace_back(*entry.contents));
  }
  return all;
}

// What an entry with contents adds to its key's. Nullopt if that is nothing.
std::optional<LedgerEntry> NewPartOf(LedgerEntry entry, const KeyHistory& counted) {
  TaskContents& contents = *entry.contents;
  std::set<std::string> held;
  for (const auto& filled : contents.histograms) {
    if (counted.HasCellsIn(filled->name)) held.insert(filled->name);
  }
  EraseFromContents(held, contents);
  std::erase_if(contents.left_empty, [&](const auto& one) { return counted.Filled(one->name); });
  for (const LedgerEntry& before : counted.entries) {
    if (before.contents)
      contents.numbers = WithoutNamesOf(contents.numbers, before.contents->numbers);
  }
  TaskScope scope = *entry.scope;
  std::erase_if(scope.histograms, [&](const auto& name) { return counted.CountedFor({name}); });
  if (!counted.entries.empty() && scope.histograms.empty() && contents.histograms.empty() &&
      contents.left_empty.empty() && contents.numbers.empty()) {
    return std::nullopt;
  }
  entry.scope = std::make_shared<const TaskScope>(std::move(scope));
  return entry;
}

// Why two sets of entries of one key are not the same work, if they are not.
std::optional<std::string> FindDifference(const KeyHistory& first, const KeyHistory& second) {
  std::vector<TaskContents> counted = ContentsWithin(first, second);
  std::vector<TaskContents> repeat = ContentsWithin(second, first);
  for (const TaskContents& before : counted) {
    for (const TaskContents& now : repeat) {
      if (auto difference = binfleet::FindDifference(before.numbers, now.numbers))
        return difference;
    }
  }
  KeepShared(counted, repeat);
  KeepShared(repeat, counted);
  if (repeat.empty()) return std::nullopt;
  Comparison comparison = CompareSummaries(counted, repeat);
  const auto same_code = [&](const TaskContents& contents) {
    return std::ranges::find(counted, contents.fingerprint, &TaskContents::fingerprint) !=
           counted.end();
  };
  const bool same = comparison.result == Comparison::Result::kUnknown
                        ? std::ranges::all_of(repeat, same_code)
                        : comparison.result == Comparison::Result::kSame;
  return same ? std::nullopt : std::optional(std::move(comparison.reason));
}

}  // namespace

LedgerEntry FileEntry(const std::string& hash, const std::string& path) {
  std::error_code error;  // A pipe may have no path, and then has that of "".
  const std::string location = std::filesystem::canonical(path, error);
  return {.key = {kFilePrefix + hash}, .location = XXH3_64bits(location.data(), location.size())};
}

void AddSnapshotSources(const BookRef& book, Contents& contents) {
  ContentHash cells;
  for (const StoredHistogram& histogram : contents.histograms) {
    const Checksums sums = histogram.checksums.value_or(Checksums());
    cells.Add(absl::StrFormat("%016x%016x", sums.arrays, sums.exact));
  }
  const std::string generation = GenerationName(book);
  const size_t ledger_size = contents.ledger.size();
  contents.ledger.push_back(SourceEntry(kBookPrefix + generation));
  std::string cut = absl::StrCat(kSnapshotPrefix, generation, ":", ledger_size, ":", cells.Hex());
  if (book.revision != 0) absl::StrAppend(&cut, ":", book.revision);
  contents.ledger.push_back(SourceEntry(std::move(cut)));
}

bool AreComparable(std::span<const LedgerEntry> entries) {
  return std::ranges::all_of(entries, [](const LedgerEntry& entry) {
    return entry.contents || entry.source || IsFileEntry(entry);
  });
}

bool IsFileEntry(const LedgerEntry& entry) {
  return !entry.contents && absl::StartsWith(entry.key.name, kFilePrefix);
}

bool IsPathEntry(const LedgerEntry& entry) {
  return entry.source && absl::StartsWith(entry.key.name, kPathPrefix);
}

void CountedWork::Add(std::span<const LedgerEntry> entries) {
  for (const LedgerEntry& entry : entries) {
    ledger_.Record(entry);
    if (const std::optional<SnapshotCut> cut = ParseSnapshotCut(entry)) {
      uint64_t& latest = latest_cuts_[{cut->generation, cut->last_removal}];
      latest = std::max(latest, cut->ledger_size);
    } else if (IsFileEntry(entry)) {
      location_by_file_key_[entry.key.name] = entry.location;
      file_locations_.insert(entry.location);
    }
  }
}

void CountedWork::AddLiveBook(const BookRef& book) {
  const LedgerEntry generation = SourceEntry(kBookPrefix + GenerationName(book));
  if (!ledger_.Holds(generation)) ledger_.Record(generation);
  live_generations_.insert(GenerationName(book));
}

bool CountedWork::Holds(const LedgerEntry& entry) const {
  if (ledger_.Holds(entry) || IsPathEntry(entry)) return true;
  const std::optional<SnapshotCut> cut = ParseSnapshotCut(entry);
  if (!cut) return false;
  if (live_generations_.contains(cut->generation)) return true;
  // Between two removals a ledger only grows, so the cut with the longer one is the later.
  const auto latest = latest_cuts_.find({cut->generation, cut->last_removal});
  return latest != latest_cuts_.end() && latest->second > cut->ledger_size;
}

const LedgerEntry* CountedWork::FindMissing(std::span<const LedgerEntry> entries) const {
  const auto missing =
      std::ranges::find_if(entries, [this](const LedgerEntry& entry) { return !Holds(entry); });
  if (missing != entries.end()) return &*missing;
  const std::optional<Conflict> conflict = FindConflict(entries);
  return conflict ? conflict->entry : nullptr;
}

std::optional<CountedWork::Conflict> CountedWork::FindConflict(
    std::span<const LedgerEntry> entries) const {
  // Two books may have split the histograms of a key over different entries.
  std::map<std::vector<size_t>, std::vector<const LedgerEntry*>> by_counted_positions;
  for (const LedgerEntry& entry : entries) {
    if (!entry.contents) continue;
    absl::StatusOr<std::vector<size_t>> positions = ledger_.Find(entry.key);
    if (!positions.ok() || positions->empty()) continue;
    by_counted_positions[*std::move(positions)].push_back(&entry);
  }
  for (const auto& [positions, repeats] : by_counted_positions) {
    const KeyHistory counted = ledger_.History(positions);
    if (std::ranges::any_of(counted.entries, [](const auto& one) { return !one.contents; })) {
      return Conflict{repeats[0], "with no summary to compare with"};
    }
    KeyHistory repeat;
    for (const LedgerEntry* entry : repeats) repeat.entries.push_back(*entry);
    if (auto reason = FindDifference(counted, repeat)) {
      return Conflict{repeats[0], "with other contents: " + *reason};
    }
  }
  return std::nullopt;
}

absl::Status CountedWork::CheckSameContents(const std::string& path,
                                            std::span<const LedgerEntry> entries) const {
  const std::optional<Conflict> conflict = FindConflict(entries);
  if (!conflict) return absl::OkStatus();
  absl::Status status =
      Invalid(path, ": its ", DescribeTask(conflict->entry->key), " has counted ", conflict->reason,
              ". Leave out one of the two, or give other work another key");
  status.SetPayload(kConflictPayload, absl::Cord());
  return status;
}

absl::Status CountedWork::CheckAllNew(std::span<const LedgerEntry> entries) const {
  const auto is_new_book = [this](const LedgerEntry& entry) {
    return entry.source && absl::StartsWith(entry.key.name, kBookPrefix) && !Holds(entry);
  };
  for (const LedgerEntry& entry : entries) {
    if ((entry.source || IsFileEntry(entry)) && ledger_.Holds(entry)) {
      return Invalid(DescribeWork(entry), " would count twice");
    }
  }
  absl::Status status = ledger_.CheckAllNew(entries);
  if (status.ok() || std::ranges::none_of(entries, is_new_book)) return status;
  return Invalid(status.message(), ", and the file may also hold fills without a key");
}

std::optional<CountedWork::Remainder> CountedWork::FindRemainder(
    std::span<const LedgerEntry> entries) const {
  Remainder remainder;
  std::set<std::string> held;
  for (const LedgerEntry& entry : entries) {
    if (IsPathEntry(entry)) continue;
    const absl::StatusOr<std::vector<size_t>> positions = ledger_.Find(entry.key);
    if (entry.source || !entry.contents || !entry.scope || !positions.ok()) return std::nullopt;
    const KeyHistory counted = ledger_.History(*positions);
    for (const auto& filled : entry.contents->histograms) {
      (counted.HasCellsIn(filled->name) ? held : remainder.histograms).insert(filled->name);
    }
    if (auto part = NewPartOf(entry, counted)) remainder.entries.push_back(*std::move(part));
  }
  const auto is_held = [&](const std::string& name) { return held.contains(name); };
  if (std::ranges::any_of(remainder.histograms, is_held)) return std::nullopt;
  return remainder;
}

void CountedWork::RenameCopies(std::span<LedgerEntry> entries) const {
  for (LedgerEntry& entry : entries) {
    const auto counted = location_by_file_key_.find(entry.key.name);
    if (counted == location_by_file_key_.end() || counted->second == entry.location) continue;
    absl::StrAppendFormat(&entry.key.name, ":%016x", entry.location);
  }
}

bool IsConflict(const absl::Status& status) {
  return status.GetPayload(kConflictPayload).has_value();
}

std::string DescribeWork(const LedgerEntry& entry) {
  const char* kind = "task";
  if (IsFileEntry(entry)) {
    kind = "the cells of a file";
  } else if (entry.source) {
    kind = "the fills of a book";
  }
  return absl::StrCat(kind, " '", entry.key.name, "'");
}

}  // namespace binfleet
