#include "server/monitor/monitor.h"

#include <utility>

#include "core/status.h"
#include "server/monitor/metrics.h"
#include "server/monitor/page_files.h"

namespace binfleet {
namespace {

// A Host header has a port, or has none.
bool NamesLoopback(const std::string& host) {
  return HostPort::Parse(host).value_or(HostPort{host}).loopback();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Monitor>> Monitor::Start(Listener listener,
                                                        const CoordinatorServer& coordinator) {
  const Authenticator& authenticator = coordinator.authenticator();
  std::unique_ptr<Monitor> monitor(
      new Monitor(coordinator, !authenticator.secured() && listener.address().loopback()));
  const auto answer = [&self = *monitor](const ServedRequest& request) {
    return self.Answer(request);
  };
  BF_ASSIGN_OR_RETURN(monitor->server_,
                      HttpServer::Start(std::move(listener), authenticator, answer));
  return monitor;
}

absl::StatusOr<HttpContent> Monitor::Answer(const ServedRequest& request) {
  BF_RETURN_IF_ERROR(authenticator_.CheckUser(request.peer, request.local));
  // A web site can point its own name at 127.0.0.1, and a browser then lets it read the answers.
  if (loopback_only_ && !NamesLoopback(request.host)) {
    return absl::PermissionDeniedError(
        "without credentials, this fleet answers only to localhost, 127.x.x.x or [::1]");
  }
  const std::string path = request.path == "/" ? "/index.html" : request.path;
  for (const PageFile& file : PageFiles()) {
    if (path != "/" + std::string(file.name)) continue;
    return HttpContent{std::string(file.type), std::string(file.text)};
  }
  if (authenticator_.secured() && request.authorization.empty()) {
    return absl::UnauthenticatedError("this fleet takes a token: Authorization: Bearer TOKEN");
  }
  BF_ASSIGN_OR_RETURN(const Caller caller, authenticator_.Identify(request.authorization));
  BF_RETURN_IF_ERROR(caller.RequireOnSomeBook(Right::kRead));
  return AnswerWithData(request, caller);
}

absl::StatusOr<HttpContent> Monitor::AnswerWithData(const ServedRequest& request,
                                                    const Caller& caller) {
  // A follower gives only its own, so that sums over all coordinators count nothing twice.
  if (const auto follower = coordinator_.DescribeFollower();
      follower && request.path == "/metrics") {
    return HttpContent{kMetricsType, FormatMetrics(*follower)};
  }
  lead_pb::PageRequest wanted;
  wanted.set_path(request.path);
  for (const auto& [name, value] : request.query) {
    wanted.add_query(name);
    wanted.add_query(value);
  }
  wanted.set_authorization(request.authorization);
  const CancelCheck running = [this] {
    return stopping_ ? absl::UnavailableError("the coordinator is stopping") : absl::OkStatus();
  };
  BF_ASSIGN_OR_RETURN(lead_pb::PageData data, coordinator_.GetPageData(wanted, caller, running));
  return HttpContent{data.type(), std::move(*data.mutable_body())};
}

}  // namespace binfleet
