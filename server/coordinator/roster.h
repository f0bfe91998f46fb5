#ifndef BINFLEET_SERVER_COORDINATOR_ROSTER_H_
#define BINFLEET_SERVER_COORDINATOR_ROSTER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "proto/channel.h"
#include "server/change_codec.h"

namespace binfleet {

using WorkerId = uint32_t;

// What stays the same while a worker is in the fleet.
struct Member {
  Member(wire::Membership membership, wire::RegisterRequest registration, Credentials credentials);

  WorkerId id() const { return membership.worker(); }
  bool has_gpu() const;
  std::string Describe() const;  // "worker 3 (HOST:PORT)"

  const wire::Membership membership;
  const wire::RegisterRequest registration;
  const Channel channel;
};

using MemberPtr = std::shared_ptr<const Member>;

// The workers, when each was last heard, and how much of its budget is taken. Tiles are counted
// here before a commit, so a full worker refuses a task and never fails one. Thread-safe.
class Roster {
 public:
  struct Entry {
    uint64_t budget() const { return member->registration.memory_budget(); }
    uint64_t free() const { return budget() - used; }
    bool away() const;

    MemberPtr member;
    uint64_t used = 0;
    uint64_t claimed = 0;  // The most that ranges and replicas of open tasks may come to.
    absl::Time heard;
  };

  void Add(MemberPtr member);
  void Remove(WorkerId worker);

  // Notes a heartbeat. Returns null for a membership that is not, or no longer, in the fleet.
  MemberPtr Hear(const wire::Membership& membership);

  // Starts every worker's silence anew, after the coordinator itself was not listening.
  void Excuse();

  std::vector<Entry> List() const;  // By id.

  // Takes memory on all of these workers, or on none. Fails for one that has gone, even at 0 bytes.
  absl::Status Charge(const std::map<WorkerId, uint64_t>& bytes);
  void Refund(WorkerId worker, uint64_t bytes);

  // Claims bind nobody. They keep the histograms of one task from all choosing the same worker.
  void AddClaim(WorkerId worker, int64_t bytes);

 private:
  mutable absl::Mutex mutex_;
  std::map<WorkerId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ROSTER_H_
