#ifndef BINFLEET_CLIENT_OPTIONS_H_
#define BINFLEET_CLIENT_OPTIONS_H_

#include <cstddef>
#include <functional>

#include "absl/time/time.h"
#include "rpc/credentials.h"

namespace binfleet {

struct ClientOptions {
  // How long a call goes on trying, with backoff, while the fleet is UNAVAILABLE.
  absl::Duration patience = absl::Seconds(30);
  // A task keeps what it has sent, to send it again if the connection breaks: this much in memory,
  // and the rest in an unlinked file in TMPDIR.
  size_t replay_bytes = size_t{64} << 20;
  // A task sums small histograms in this much memory, and sends their cells in place of rows.
  size_t coalesce_bytes = size_t{32} << 20;
  // If set, the thread that waits for the fleet calls this ten times a second. Returning true ends
  // the call with CANCELLED.
  std::function<bool()> interrupted;
  // For a secured fleet. Credentials::Load finds them in files or in the environment.
  Credentials credentials;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_OPTIONS_H_
