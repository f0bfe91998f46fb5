// Ledger entries that say where cells came from, so that nothing is added twice. Ledgers keep their
// keys for ever, so the forms that docs/formats.md gives them cannot change.
#ifndef BINFLEET_CLIENT_FORMATS_SOURCES_H_
#define BINFLEET_CLIENT_FORMATS_SOURCES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/formats/uhi/contents.h"
#include "core/book_ref.h"
#include "core/ledger.h"

namespace binfleet {

// For a file that does not say where its cells came from. `hash` is that of its bytes.
LedgerEntry FileEntry(const std::string& hash, const std::string& path);

// Adds to a cut's ledger the book's generation, and this cut of it. They stand for the cells that
// the other entries do not account for. The revision is that of the book's last removal, or 0.
void AddSnapshotSources(const BookRef& book, Contents& contents);

// Whether no entry is a task without a summary, as those from format 1 are.
bool AreComparable(std::span<const LedgerEntry> entries);

// Whether FileEntry made it.
bool IsFileEntry(const LedgerEntry& entry);

// Whether the entry only records a further path of an input, and stands for no cells.
bool IsPathEntry(const LedgerEntry& entry);

// The work that a book or an output holds.
class CountedWork {
 public:
  // None of the entries may have been added before.
  void Add(std::span<const LedgerEntry> entries);
  // The book as it is now, which contains every snapshot that has been taken of it.
  void AddLiveBook(const BookRef& book);

  // The first entry whose work has not counted with the same contents, or null. A later snapshot of
  // a book contains an earlier one.
  const LedgerEntry* FindMissing(std::span<const LedgerEntry> entries) const;
  bool Contains(std::span<const LedgerEntry> entries) const {
    return !entries.empty() && FindMissing(entries) == nullptr;
  }

  // Refuses entries of which any has counted, and names it.
  absl::Status CheckAllNew(std::span<const LedgerEntry> entries) const;

  // Refuses entries of which one has counted with other contents, and names it. IsConflict is true
  // of the error.
  absl::Status CheckSameContents(const std::string& path,
                                 std::span<const LedgerEntry> entries) const;

  // What a file adds if each of its histograms has counted for all of its tasks or for none, as
  // after an edit of the book. Its contents must have been checked.
  struct Remainder {
    std::vector<LedgerEntry> entries;
    std::set<std::string> histograms;  // Those whose cells are all new.
  };
  std::optional<Remainder> FindRemainder(std::span<const LedgerEntry> entries) const;

  // Gives keys of their own to files whose bytes have counted under another path.
  void RenameCopies(std::span<LedgerEntry> entries) const;

  // Whether a file has counted at the path of this FileEntry.
  bool HasFileAt(const LedgerEntry& file) const { return file_locations_.contains(file.location); }

 private:
  // Whether its key or source has counted, whatever the contents.
  bool Holds(const LedgerEntry& entry) const;

  struct Conflict {
    const LedgerEntry* entry;
    std::string reason;
  };
  std::optional<Conflict> FindConflict(std::span<const LedgerEntry> entries) const;

  Ledger ledger_;
  // By book generation and last removal, the largest ledger size of its snapshots.
  std::map<std::pair<std::string, std::string>, uint64_t> latest_cuts_;
  std::set<std::string> live_generations_;
  std::map<std::string, uint64_t> location_by_file_key_;
  std::set<uint64_t> file_locations_;
};

// Whether a file was refused because one of its tasks has counted with other contents.
bool IsConflict(const absl::Status& status);

// What an entry stands for, in words for a message.
std::string DescribeWork(const LedgerEntry& entry);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_SOURCES_H_
