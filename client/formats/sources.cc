#include "client/formats/sources.h"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "client/formats/io/content_hash.h"
#include "core/status.h"

namespace binfleet {
namespace {

constexpr char kFilePrefix[] = "file:";
constexpr char kBookPrefix[] = "book:";
constexpr char kSnapshotPrefix[] = "snapshot:";

std::string GenerationName(const BookRef& book) {
  return absl::StrFormat("%016x:%d", book.id, book.generation);
}

LedgerEntry SourceEntry(std::string name) { return {.key = {std::move(name)}, .source = true}; }

bool IsFileEntry(const LedgerEntry& entry) {
  return !entry.contents && absl::StartsWith(entry.key.name, kFilePrefix);
}

struct SnapshotCut {
  std::string generation;
  uint64_t ledger_size = 0;
};

std::optional<SnapshotCut> ParseSnapshotCut(const LedgerEntry& entry) {
  if (!entry.source || !absl::StartsWith(entry.key.name, kSnapshotPrefix)) return std::nullopt;
  const std::vector<std::string> parts = absl::StrSplit(entry.key.name, ':');
  uint64_t ledger_size = 0;
  if (parts.size() != 5 || !absl::SimpleAtoi(parts[3], &ledger_size)) return std::nullopt;
  return SnapshotCut{absl::StrCat(parts[1], ":", parts[2]), ledger_size};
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
  contents.ledger.push_back(
      SourceEntry(absl::StrCat(kSnapshotPrefix, generation, ":", ledger_size, ":", cells.Hex())));
}

void CountedWork::Add(std::span<const LedgerEntry> entries) {
  for (const LedgerEntry& entry : entries) {
    ledger_.Record(entry);
    if (const std::optional<SnapshotCut> cut = ParseSnapshotCut(entry)) {
      uint64_t& latest = latest_cuts_[cut->generation];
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
  latest_cuts_[GenerationName(book)] = UINT64_MAX;
}

bool CountedWork::Contains(const LedgerEntry& entry) const {
  if (ledger_.Holds(entry)) return true;
  const std::optional<SnapshotCut> cut = ParseSnapshotCut(entry);
  if (!cut) return false;
  // A generation's ledger only grows, so the cut with the longer one is the later.
  const auto latest = latest_cuts_.find(cut->generation);
  return latest != latest_cuts_.end() && latest->second > cut->ledger_size;
}

const LedgerEntry* CountedWork::FindMissing(std::span<const LedgerEntry> entries) const {
  const auto missing =
      std::ranges::find_if(entries, [this](const LedgerEntry& entry) { return !Contains(entry); });
  return missing == entries.end() ? nullptr : &*missing;
}

absl::Status CountedWork::CheckAllNew(std::span<const LedgerEntry> entries) const {
  for (const LedgerEntry& entry : entries) {
    if ((entry.source || IsFileEntry(entry)) && ledger_.Holds(entry)) {
      return Invalid(DescribeWork(entry), " would count twice");
    }
  }
  return ledger_.CheckAllNew(entries);
}

void CountedWork::RenameCopies(std::span<LedgerEntry> entries) const {
  for (LedgerEntry& entry : entries) {
    const auto counted = location_by_file_key_.find(entry.key.name);
    if (counted == location_by_file_key_.end() || counted->second == entry.location) continue;
    absl::StrAppendFormat(&entry.key.name, ":%016x", entry.location);
  }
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
