#include "client/connection.h"

#include <optional>

#include "core/status.h"
#include "proto/backoff.h"

namespace binfleet {

KeepWaiting Connection::wait() const {
  return [this] {
    const bool interrupted = options_.interrupted && options_.interrupted();
    return interrupted ? absl::CancelledError("interrupted") : absl::OkStatus();
  };
}

absl::Status Connection::Retry(const std::function<absl::Status()>& attempt,
                               const std::function<bool()>& may_repeat) const {
  Backoff backoff;
  std::optional<absl::Time> first_failure;
  while (true) {
    absl::Status status = attempt();
    if (absl::IsCancelled(status) && status.message() == "Cancelled on the server side") {
      return absl::CancelledError(
          "the fleet ended the call: it is stopping, or this client stalled for longer than its "
          "--task-timeout or --read-timeout");
    }
    if (!absl::IsUnavailable(status)) return status;
    if (!first_failure) first_failure = absl::Now();
    if (absl::Now() - *first_failure >= options_.patience || (may_repeat && !may_repeat())) {
      return Annotate(status, "the fleet at ", channel_.address(), " is unavailable");
    }
    BF_RETURN_IF_ERROR(backoff.Pause(wait()));
  }
}

}  // namespace binfleet
