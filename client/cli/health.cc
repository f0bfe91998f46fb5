#include "client/cli/health.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "client/cli/text.h"
#include "core/status.h"
#include "grpc/health/v1/health.pb.h"
#include "rpc/channel.h"
#include "rpc/host_port.h"

namespace binfleet {
namespace {

// Gives the word to print.
absl::StatusOr<std::string> CheckHealth(const std::string& address, const Credentials& credentials,
                                        const HealthArguments& arguments) {
  using Answer = grpc::health::v1::HealthCheckResponse;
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
  if (answer.status() == Answer::SERVING) return "ready";
  if (arguments.alive) return "alive";
  return absl::UnavailableError(
      absl::StrCat("the ", arguments.role, " at ", address, " runs, but has not joined its fleet"));
}

}  // namespace

absl::Status RunHealth(const std::string& address, const std::string& tls_ca,
                       const HealthArguments& arguments) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> addresses, SplitAddresses(address));
  BF_ASSIGN_OR_RETURN(const Credentials credentials, Credentials::Load(tls_ca));
  std::vector<std::string> failures;
  for (const std::string& one : addresses) {
    const absl::StatusOr<std::string> state = CheckHealth(one, credentials, arguments);
    if (state.ok()) {
      BF_RETURN_IF_ERROR(Report(*state, addresses.size() > 1 ? " " + one : ""));
    } else {
      failures.emplace_back(state.status().message());
    }
  }
  return failures.empty() ? absl::OkStatus()
                          : absl::UnavailableError(absl::StrJoin(failures, "; "));
}

}  // namespace binfleet
