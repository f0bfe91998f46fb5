#include "client/cli/health.h"

#include "client/cli/text.h"
#include "core/status.h"
#include "grpc/health/v1/health.pb.h"
#include "rpc/channel.h"
#include "rpc/host_port.h"

namespace binfleet {

absl::Status RunHealth(const std::string& address, const std::string& tls_ca,
                       const HealthArguments& arguments) {
  using Answer = grpc::health::v1::HealthCheckResponse;
  BF_RETURN_IF_ERROR(HostPort::Parse(address).status());
  BF_ASSIGN_OR_RETURN(const Credentials credentials, Credentials::Load(tls_ca));
  // Sends no token: the check needs none, and a worker must not see a client's.
  const Channel channel(
      address, arguments.role == "worker" ? "binfleet.worker.v1.Worker" : "binfleet.v1.Fleet",
      {.authority = credentials.authority});
  const absl::Duration timeout = absl::Seconds(arguments.timeout_seconds);
  const absl::Status late =
      absl::DeadlineExceededError("no answer within " + absl::FormatDuration(timeout));
  Answer answer;
  const absl::Status status =
      channel.Unary("/grpc.health.v1.Health/Check", grpc::health::v1::HealthCheckRequest(), answer,
                    WaitAtMost(timeout, late));
  BF_RETURN_IF_ERROR(Annotate(status, "no ", arguments.role, " answers at ", address,
                              credentials.authority.empty() ? " without TLS" : " with TLS"));
  if (answer.status() == Answer::SERVING) return Print("ready\n");
  if (arguments.alive) return Print("alive\n");
  return absl::UnavailableError(
      absl::StrCat("the worker at ", address, " runs, but has not joined its fleet"));
}

}  // namespace binfleet
