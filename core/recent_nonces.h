#ifndef BINFLEET_CORE_RECENT_NONCES_H_
#define BINFLEET_CORE_RECENT_NONCES_H_

#include <cstdint>
#include <deque>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/time/time.h"
#include "core/limits.h"

namespace binfleet {

// Identifies one attempt at a task. A resend of the attempt has the same nonce.
using Nonce = std::pair<uint64_t, uint64_t>;

// The nonces of the tasks that have counted within kNonceLifetime. Not thread-safe.
class RecentNonces {
 public:
  bool Contains(const Nonce& nonce) const { return nonces_.contains(nonce); }

  void Add(const Nonce& nonce, absl::Time now) {
    const int64_t expired = absl::ToUnixSeconds(now - kNonceLifetime);
    for (; !by_age_.empty() && by_age_.front().first < expired; by_age_.pop_front()) {
      nonces_.erase(by_age_.front().second);
    }
    nonces_.insert(nonce);
    by_age_.emplace_back(absl::ToUnixSeconds(now), nonce);
  }

 private:
  absl::btree_set<Nonce> nonces_;
  std::deque<std::pair<int64_t, Nonce>> by_age_;  // In Unix seconds.
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_RECENT_NONCES_H_
