#ifndef BINFLEET_CORE_LEDGER_H_
#define BINFLEET_CORE_LEDGER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "core/key_history.h"
#include "core/ledger_entry.h"
#include "core/ledger_tables.h"

namespace binfleet {

// The entries of one book or file, indexed by key. A name is kept once, however many ranges it has.
// Not thread-safe.
class Ledger {
 public:
  Ledger() = default;
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  // The positions of the key's entries. Refuses a malformed key, and one that overlaps another
  // without being equal to it.
  absl::StatusOr<std::vector<size_t>> Find(const TaskKey& key) const;

  KeyHistory History(std::span<const size_t> positions) const;

  bool HasName(std::string_view name) const { return by_name_.contains(name); }
  // The name of the first entry with this location, or null.
  const std::string* NameAt(uint64_t location) const;

  // Whether the entry's key has counted for all of its histograms and numbers.
  bool Holds(const LedgerEntry& entry) const;

  // Checks the entries of a snapshot that is being added. Fails if one is malformed, or overlaps
  // the ledger or another of `entries`.
  absl::Status CheckAllNew(std::span<const LedgerEntry> entries) const;

  // The entry must be new.
  void Record(const LedgerEntry& entry);
  void SetFingerprint(size_t position, uint64_t fingerprint);

  // In the order of commit, so that the ledger of an earlier moment is a prefix.
  size_t size() const { return entries_.size(); }
  LedgerEntry entry(size_t position) const;
  std::vector<LedgerEntry> entries() const;
  TaskKey key(size_t position) const;
  const TaskScope* scope(size_t position) const;  // May be null.
  // Whether lists of tasks show the entry: it is the first with its key, and not a `source`.
  bool is_task(size_t position) const { return entries_[position].is_task; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct PackedEntry {
    EntryRange range;
    uint64_t fingerprint;
    uint64_t bytes_end;  // In `bytes_`, where its part starts at the end of the one before.
    uint32_t summary_size;
    uint32_t number_fields;  // In `tables_`, or kNone.
    uint32_t scope;          // Likewise.
    uint32_t name;           // In `names_`.
    uint32_t histograms;     // In `histogram_sets_`, or kNone if it has no contents.
    uint32_t left_empty;     // In `histogram_sets_`.
    uint32_t run;
    bool whole;  // The key has no range.
    bool source;
    bool is_task;
  };
  struct Name {
    std::string text;
    uint64_t location;
  };
  struct IndexItem {
    uint32_t name;
    uint32_t position;
    uint64_t start;

    bool operator<(const IndexItem& other) const;
  };
  using Index = absl::btree_set<IndexItem>;

  static std::vector<size_t> PositionsAt(const Index& index, uint32_t name, uint64_t start);
  uint32_t NumberHistograms(const FilledHistograms& histograms);
  FilledHistograms HistogramsOf(uint32_t set) const;

  // Trees, since a hash table that doubles would stall every commit, and double in memory too.
  std::deque<PackedEntry> entries_;
  std::deque<char> bytes_;  // Each entry's summary, and then the values of its numbers.
  std::deque<Name> names_;
  absl::btree_map<std::string_view, uint32_t> by_name_;
  absl::btree_map<uint64_t, uint32_t> by_location_;
  Index by_start_;      // The ranges of a name are equal or disjoint. A whole key starts at 0.
  Index empty_ranges_;  // These overlap nothing.
  LedgerTables tables_;
  std::map<std::vector<uint32_t>, uint32_t> histogram_set_numbers_;
  std::vector<const std::vector<uint32_t>*> histogram_sets_;
};

// "task 'a.root'", with the range if there is one.
std::string DescribeTask(const TaskKey& key);

}  // namespace binfleet

#endif  // BINFLEET_CORE_LEDGER_H_
