#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_FOLLOWER_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_FOLLOWER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/follower/claim_cache.h"
#include "server/coordinator/follower/lead_link.h"
#include "server/coordinator/follower/segment_cache.h"
#include "server/coordinator/service/fill_call.h"
#include "server/coordinator/service/options.h"
#include "server/runtime/loop.h"

namespace binfleet {

// A coordinator for as long as one other leads, or none does. It routes large fills itself, and
// holds nothing that a task needs once the task has been acknowledged. Thread-safe.
class Follower {
 public:
  struct Parts {
    const CoordinatorOptions& options;
    const Credentials& credentials;
    ObjectStore& store;
    CompletionQueues& queues;
    // Sets this process's address and its store's errors.
    std::function<void(v1::FleetStatus::Coordinator&)> describe_process;
    std::string lead;  // Its address. If it is empty, calls fail with what the next one gives.
    std::function<absl::Status()> why_no_lead;
    lead_pb::LogMark seen;  // By this process so far.
  };

  explicit Follower(Parts parts);
  ~Follower() { stopping_ = true; }

  const CoordinatorOptions& options() const { return parts_.options; }
  ObjectStore& store() const { return parts_.store; }
  LeadLink& lead() { return lead_; }
  SegmentCache& segments() { return segments_; }
  OpenTasks& open_tasks() { return open_tasks_; }

  // For a Fill call.
  void Fill(const CallPtr& call, const ReceivedMessage& first);
  // Whether a worker may touch the object.
  absl::Status CheckObject(const std::string& object, const CancelCheck& check) const;

  // It has reached the lead, and has found the fleet's marker in its own store.
  bool is_admitted() const { return fleet_ != 0; }
  // The lead has long left its heartbeats unanswered, so the calls that wait for it never end.
  bool is_cut_off() const { return unanswered_ >= 3; }
  // Why it is not admitted, if trying again is unlikely to help.
  absl::Status refusal() const ABSL_LOCKS_EXCLUDED(mutex_);
  lead_pb::LogMark seen() const ABSL_LOCKS_EXCLUDED(mutex_);
  v1::FleetStatus::Coordinator Describe() const;

 private:
  void Step();
  absl::Status SendHeartbeat();

  const Parts parts_;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> fleet_ = 0;
  std::atomic<int> unanswered_ = 0;
  Counter routed_bytes_;
  const std::unique_ptr<Backend> binner_;
  SpillFile spill_file_;
  OpenTasks open_tasks_;
  ClaimCache claims_;
  SegmentCache segments_;
  LeadLink lead_;

  mutable absl::Mutex mutex_;
  lead_pb::LogMark seen_ ABSL_GUARDED_BY(mutex_);
  absl::Status trouble_ ABSL_GUARDED_BY(mutex_);
  MonotonicTime next_heartbeat_;  // Only Step uses it.

  Executor fill_executor_;
  Executor store_executor_{16};
  const FillResources resources_ = {*binner_,       spill_file_,     open_tasks_,
                                    fill_executor_, store_executor_, routed_bytes_};
  std::unique_ptr<Loop> loop_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_FOLLOWER_H_
