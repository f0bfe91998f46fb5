#ifndef BINFLEET_SERVER_PROTOCOL_HEARTBEAT_H_
#define BINFLEET_SERVER_PROTOCOL_HEARTBEAT_H_

#include "absl/time/time.h"

namespace binfleet {

inline constexpr absl::Duration kHeartbeatInterval = absl::Milliseconds(500);

// A worker that has been silent this long gets no new ranges or batches, until it is heard again.
inline constexpr absl::Duration kAwayAfter = absl::Seconds(3);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PROTOCOL_HEARTBEAT_H_
