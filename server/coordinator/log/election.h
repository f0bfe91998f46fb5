#ifndef BINFLEET_SERVER_COORDINATOR_LOG_ELECTION_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_ELECTION_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "core/clock.h"
#include "server/storage/database.h"

namespace binfleet {

// Decides which of the coordinators that share a database should lead. The lease is a counter that
// its holder raises, and another takes it once it has stood still by its own clock. That only
// limits flapping: the log's fence keeps a deposed lead harmless. Thread-safe, but for Step.
class Election {
 public:
  struct Options {
    DatabaseConnector connect;
    std::string address;  // This coordinator's.
    absl::Duration lease;
    const Clock* clock = &Clock::Real();
  };

  struct Term {
    bool operator==(const Term&) const = default;

    uint64_t epoch = 0;
    bool is_ours = false;
    std::string lead;  // The address of the other coordinator that leads, if any does.
  };

  explicit Election(Options options);

  // Renews the lease, or looks whether to take it. Call it every kPollInterval.
  void Step() ABSL_LOCKS_EXCLUDED(mutex_);

  Term term() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Why the latest step failed.
  absl::Status trouble() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Fails once that term is no longer ours. It must not outlive the election.
  CancelCheck WhileLeading(uint64_t epoch) const;

  // Ends that term, if it is still ours. The next step runs for another, or with a `pause` frees
  // the lease and leaves it to the others for that long.
  void Resign(uint64_t epoch, absl::Duration pause = absl::ZeroDuration())
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::Status Renew(uint64_t epoch);
  absl::Status Watch(bool may_run);
  void SetTerm(Term term) ABSL_LOCKS_EXCLUDED(mutex_);

  const Options options_;
  const uint64_t process_;

  // Only Step uses these.
  std::unique_ptr<Database> database_;
  MonotonicTime step_began_;
  MonotonicTime renewed_at_;
  std::pair<uint64_t, uint64_t> watched_;  // The epoch and its renewals.
  MonotonicTime watched_since_ = kNever;

  mutable absl::Mutex mutex_;
  Term term_ ABSL_GUARDED_BY(mutex_);
  absl::Status trouble_ ABSL_GUARDED_BY(mutex_);
  MonotonicTime next_step_ ABSL_GUARDED_BY(mutex_) = -kNever;
  MonotonicTime paused_until_ ABSL_GUARDED_BY(mutex_) = -kNever;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_ELECTION_H_
