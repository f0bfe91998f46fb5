#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_REMOTE_COMMITTER_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_REMOTE_COMMITTER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "server/coordinator/follower/remote_claims.h"
#include "server/coordinator/follower/segment_cache.h"
#include "server/coordinator/service/committer.h"

namespace binfleet {

// Has the lead decide a task that this follower routes. If the call to the lead breaks, the task
// fails with UNAVAILABLE, and its client sends it again under the same key or nonce. So no claim or
// proposal is ever carried from one lead to the next.
class RemoteCommitter final : public Committer {
 public:
  // The references must outlive the committer.
  struct Parts {
    std::string address;  // This follower's.
    uint64_t fleet;       // The one that `store` is known to belong to.
    ObjectAccess& store;
    ClaimCache& claims;
    SegmentCache& segments;
    std::function<void(std::function<void()>)> post;  // To a thread that may do long work.
  };

  RemoteCommitter(Parts parts, std::unique_ptr<StageStream> lead)
      : parts_(std::move(parts)), lead_(std::move(lead)) {}

  void Open(const v1::Task& task, Done done) override;
  absl::StatusOr<Claims*> Find(const std::string& histogram) override;
  absl::Status AddLedger(const v1::FillRequest& request) override;
  bool TryReserve(const Room& /*room*/) override { return false; }
  void AwaitRoom(const Room& room, std::function<void(absl::Status)> done) override;
  bool needs_segment() const override { return !segment_.empty(); }
  void Commit(RoutedTask routed, Done done) override;
  void Abandon() override;
  void Finish(Outcome outcome, Done done) override;

 private:
  // `done` runs through `post`.
  void Ask(const lead_pb::StageRequest& request,
           std::function<void(const StageStream::Answer&)> done);
  Outcome NoteOpened(const StageStream::Answer& answer);
  void Propose(size_t sent_bytes, const Done& done);

  const Parts parts_;
  std::unique_ptr<StageStream> lead_;
  ClaimCache::View view_;
  uint64_t largest_budget_;
  std::map<std::string, RemoteClaims> claims_;  // By histogram.
  std::string segment_;
  std::string proposal_;  // Serialized.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_REMOTE_COMMITTER_H_
