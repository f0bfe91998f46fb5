#ifndef BINFLEET_CORE_LEDGER_H_
#define BINFLEET_CORE_LEDGER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/task_key.h"

namespace binfleet {

// Tells one attempt at a task, with its resends, from every other.
using Nonce = std::pair<uint64_t, uint64_t>;

struct Attempt {
  std::optional<TaskKey> key;
  std::optional<Nonce> nonce;
};

// The committed tasks of one book. A name is kept once, however many ranges it has. Not
// thread-safe.
class Ledger {
 public:
  enum class Standing : uint8_t {
    kNew,
    kCommitted,  // This very attempt has counted, and its answer was lost.
    kDuplicate,  // Another attempt has counted under the key.
  };

  Ledger() = default;
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  // Refuses a malformed key, and one that overlaps another without being equal to it.
  absl::StatusOr<Standing> Check(const Attempt& attempt) const;

  // Refuses keys that come with cells summed elsewhere, if the ledger or they themselves hold one
  // of them already, in whole or in part.
  absl::Status CheckAllNew(std::span<const TaskKey> keys) const;

  // The attempt must be new.
  void Record(const Attempt& attempt, absl::Time now);

  // In the order of commit, so that the ledger of an earlier moment is a prefix.
  size_t size() const { return keys_.size(); }
  TaskKey key(size_t index) const;
  std::vector<TaskKey> keys() const;

 private:
  // A name, by its place in `names_`, and the start of a range.
  using Start = std::pair<uint64_t, uint64_t>;

  struct Key {
    uint64_t name : 63;
    uint64_t whole : 1;
    EntryRange range;
  };
  struct Name {
    uint64_t number : 63;
    uint64_t whole : 1;  // A key with no range has it.
  };

  absl::StatusOr<bool> Contains(const TaskKey& key) const;

  // Trees, since a hash table that doubles would stall every commit, and double in memory too.
  std::deque<Key> keys_;
  std::deque<std::string> names_;
  absl::btree_map<std::string_view, Name> by_name_;
  absl::btree_map<Start, uint64_t> stops_;  // The ranges of a name are disjoint and not empty.
  absl::btree_set<Start> empty_ranges_;     // These overlap nothing.
  absl::btree_set<Nonce> nonces_;
  std::deque<std::pair<int64_t, Nonce>> nonces_by_age_;  // In Unix seconds.
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_LEDGER_H_
