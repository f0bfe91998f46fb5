#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_LEAD_LINK_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_LEAD_LINK_H_

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/synchronization/notification.h"
#include "rpc/channel.h"
#include "server/coordinator/follower/stage_stream.h"
#include "server/rpc/outgoing_call.h"

namespace binfleet {

// A follower's connections to the lead, and the calls that it makes there for its own callers.
// Thread-safe.
class LeadLink {
 public:
  // With no `address`, every call fails with what `why_none` gives.
  LeadLink(const std::string& address, const Credentials& credentials, CompletionQueues& queues,
           std::function<absl::Status()> why_none);
  ~LeadLink();  // Waits until its calls have ended.

  // Passes the call on under its caller's token, and its answers back. It may wait for a name to
  // resolve, and so may the next.
  void Forward(const CallPtr& call, const std::string& path, bool streams_requests,
               const ReceivedMessage& first);
  // It ends with the client's call, and has its deadline.
  absl::StatusOr<std::unique_ptr<StageStream>> OpenStage(ServerCall& call);

  // For a method of the Lead service.
  absl::Status Unary(const char* method, const google::protobuf::MessageLite& request,
                     google::protobuf::MessageLite& answer, CancelCheck wait) const;

 private:
  absl::StatusOr<std::shared_ptr<OutgoingCall>> Start(ServerCall& call, const std::string& path,
                                                      const CallHeaders& headers);

  const std::string address_;
  CompletionQueues& queues_;
  const std::function<absl::Status()> why_none_;
  // The first is for this coordinator's own calls, so that none queues behind a large read.
  std::deque<Channel> channels_;
  std::atomic<size_t> turn_ = 0;
  absl::Notification calls_ended_;
  std::shared_ptr<const void> calls_{this, [this](const void* /*self*/) { calls_ended_.Notify(); }};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_LEAD_LINK_H_
