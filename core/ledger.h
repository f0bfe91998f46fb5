#ifndef BINFLEET_CORE_LEDGER_H_
#define BINFLEET_CORE_LEDGER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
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

// The committed tasks of one book. Not thread-safe.
class Ledger {
 public:
  enum class Standing : uint8_t {
    kNew,
    kCommitted,  // This very attempt has counted, and its answer was lost.
    kDuplicate,  // Another attempt has counted under the key.
  };

  // Refuses a malformed key, and one that overlaps another without being equal to it.
  absl::StatusOr<Standing> Check(const Attempt& attempt) const;

  // Refuses keys that come with cells summed elsewhere, if the ledger or they themselves hold one
  // of them already, in whole or in part.
  absl::Status CheckAllNew(std::span<const TaskKey> keys) const;

  // The attempt must be new.
  void Record(const Attempt& attempt, absl::Time now);

  // In the order of commit, so that the ledger of an earlier moment is a prefix.
  const std::deque<TaskKey>& keys() const { return keys_; }

 private:
  struct Entries {
    bool whole = false;
    std::map<uint64_t, uint64_t> ranges;  // Start to stop. They are disjoint and not empty.
    std::set<uint64_t> empty_ranges;      // These overlap nothing.
  };

  absl::StatusOr<bool> Contains(const TaskKey& key) const;

  std::deque<TaskKey> keys_;
  absl::flat_hash_map<std::string, Entries> names_;
  absl::flat_hash_set<Nonce> nonces_;
  std::deque<std::pair<absl::Time, Nonce>> nonces_by_age_;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_LEDGER_H_
