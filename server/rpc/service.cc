#include "server/rpc/service.h"

#include <future>
#include <memory>

namespace binfleet {

absl::Status CallerLeft() { return absl::CancelledError("the caller has left"); }

absl::Status NoRequest() {
  return Invalid("the call ended without a request, or with a malformed message");
}

bool Service::ReadAndWait(ServerCall& call, google::protobuf::MessageLite& request) {
  const auto arrived = std::make_shared<std::promise<ReceivedMessage>>();
  call.Read([arrived](ReceivedMessage message) { arrived->set_value(std::move(message)); });
  return arrived->get_future().get().Parse(request);
}

absl::Status Service::WriteAndWait(ServerCall& call, const google::protobuf::MessageLite& answer) {
  const auto written = std::make_shared<std::promise<absl::Status>>();
  call.Write(Pack(answer),
             [written](absl::Status status) { written->set_value(std::move(status)); });
  return written->get_future().get();
}

}  // namespace binfleet
