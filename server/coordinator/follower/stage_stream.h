#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_STAGE_STREAM_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_STAGE_STREAM_H_

#include <functional>
#include <future>
#include <memory>

#include "absl/status/statusor.h"
#include "server/protocol/messages.h"

namespace binfleet {

// A follower's end of one Lead.Stage call. Destroying it abandons the task.
class StageStream {
 public:
  using Answer = absl::StatusOr<lead_pb::StageResponse>;

  virtual ~StageStream() = default;

  // One at a time, and none after an error. `done` must not block.
  virtual void Ask(const lead_pb::StageRequest& request, std::function<void(Answer)> done) = 0;

  Answer AskAndWait(const lead_pb::StageRequest& request) {
    const auto answer = std::make_shared<std::promise<Answer>>();
    Ask(request, [answer](Answer given) { answer->set_value(std::move(given)); });
    return answer->get_future().get();
  }
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_STAGE_STREAM_H_
