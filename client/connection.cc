#include "client/connection.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "client/retry_clock.h"
#include "core/status.h"
#include "rpc/backoff.h"

namespace binfleet {
namespace {

// gRPC reports every failure to connect as UNAVAILABLE, so only its text tells them apart.
bool FailedToConnect(const absl::Status& status, absl::string_view cause) {
  return absl::StartsWith(status.message(), "failed to connect") &&
         absl::StrContains(status.message(), cause);
}

// A retry at that address cannot fix these errors.
bool TlsRefused(const absl::Status& status) {
  constexpr std::array kCauses = {"certificate verify failed", "is not in peer certificate",
                                  "wrong version number"};
  return std::ranges::any_of(kCauses,
                             [&](const char* cause) { return FailedToConnect(status, cause); });
}

bool HungUp(const absl::Status& status) {
  return FailedToConnect(status, "Socket closed") || FailedToConnect(status, "reset by peer");
}

}  // namespace

CancelCheck Connection::wait() const {
  return [this] {
    const bool interrupted = options_.interrupted && options_.interrupted();
    return interrupted ? absl::CancelledError("interrupted") : absl::OkStatus();
  };
}

absl::Status Connection::Retry(const Attempt& attempt, const std::function<bool()>& may_repeat,
                               Route& route) const {
  Backoff backoff;
  RetryClock clock(options_.patience, wait());
  while (true) {
    size_t tls_refusals = 0;
    bool hung_up = false;
    const auto try_one = [&](const Channel& channel) {
      const auto run = [&] { return attempt(channel); };
      const bool resumes = std::exchange(route.open, nullptr) != nullptr;
      absl::Status status =
          channels_.size() == 1
              ? clock.Attempt(channel, run)
              : clock.AttemptOneOfSeveral(channel, run, resumes, route.silences[&channel]);
      if (status.ok()) route.open = &channel;
      tls_refusals += TlsRefused(status) ? 1 : 0;
      hung_up = hung_up || HungUp(status);
      return status;
    };
    absl::Status status = channels_.TryInTurn(try_one, may_repeat, route.open);
    if (!absl::IsUnavailable(status)) return status;
    const std::string& addresses = channels_.addresses();
    // A single address may have passed to another server, while the rest of the fleet goes on.
    if (tls_refusals == channels_.size()) {
      return absl::UnauthenticatedError(absl::StrCat(
          "what answers at ", addresses,
          " has no TLS, or is not the coordinator of the given ca.crt: ", status.message()));
    }
    if (clock.remaining() <= absl::ZeroDuration() || (may_repeat && !may_repeat())) {
      const bool may_want_tls = hung_up && options_.credentials.authority.empty();
      return Annotate(status, "the fleet at ", addresses, " is unavailable",
                      may_want_tls ? ", or is secured and takes its ca.crt (BINFLEET_TLS_CA)" : "");
    }
    // The last pause is cut short, so that the last attempt comes as the patience ends.
    status = backoff.Pause(WaitAtMost(clock.remaining(), status, wait()));
    if (absl::IsCancelled(status)) return status;
  }
}

absl::Status Connection::Unary(const char* method, const google::protobuf::MessageLite& request,
                               google::protobuf::MessageLite& answer, bool* unsure) const {
  return Retry([&](const Channel& channel) {
    absl::Status status = channel.Unary(method, request, answer, wait());
    const bool lost = absl::IsUnavailable(status) && !FailedToConnect(status, "");
    if (lost && unsure != nullptr) *unsure = true;
    return status;
  });
}

}  // namespace binfleet
