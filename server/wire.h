#ifndef BINFLEET_SERVER_WIRE_H_
#define BINFLEET_SERVER_WIRE_H_

#include <cstdint>

#include "binfleet/worker/v1/worker.pb.h"

namespace binfleet {

// The messages of the worker protocol.
namespace wire = worker::v1;

// See RegisterRequest.protocol.
inline constexpr uint32_t kWorkerProtocol = 1;

inline bool IsSame(const wire::Membership& a, const wire::Membership& b) {
  return a.fleet() == b.fleet() && a.coordinator() == b.coordinator() && a.worker() == b.worker() &&
         a.incarnation() == b.incarnation();
}

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WIRE_H_
