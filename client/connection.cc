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

// A retry cannot fix these errors.
bool TlsRefused(const absl::Status& status) {
  constexpr std::array kCauses = {"certificate verify failed", "is not in peer certificate",
                                  "wrong version number"};
  return std::ranges::any_of(kCauses,
                             [&](const char* cause) { return FailedToConnect(status, cause); });
}

}  // namespace

CancelCheck Connection::wait() const {
  return [this] {
    const bool interrupted = options_.interrupted && options_.interrupted();
    return interrupted ? absl::CancelledError("interrupted") : absl::OkStatus();
  };
}

absl::Status Connection::Retry(const std::function<absl::Status()>& attempt,
                               const std::function<bool()>& may_repeat) const {
  Backoff backoff;
  RetryClock clock(channel_, options_.patience, wait());
  while (true) {
    absl::Status status = clock.Attempt(attempt);
    if (!absl::IsUnavailable(status)) return status;
    if (TlsRefused(status)) {
      return absl::UnauthenticatedError(absl::StrCat(
          "what answers at ", channel_.address(),
          " has no TLS, or is not the coordinator of the given ca.crt: ", status.message()));
    }
    if (clock.remaining() <= absl::ZeroDuration() || (may_repeat && !may_repeat())) {
      const bool hung_up =
          FailedToConnect(status, "Socket closed") || FailedToConnect(status, "reset by peer");
      const bool may_want_tls = hung_up && channel_.credentials().authority.empty();
      return Annotate(status, "the fleet at ", channel_.address(), " is unavailable",
                      may_want_tls ? ", or is secured and takes its ca.crt (BINFLEET_TLS_CA)" : "");
    }
    // The last pause is cut short, so that the last attempt comes as the patience ends.
    status = backoff.Pause(WaitAtMost(clock.remaining(), status, wait()));
    if (absl::IsCancelled(status)) return status;
  }
}

}  // namespace binfleet
