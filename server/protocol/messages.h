#ifndef BINFLEET_SERVER_PROTOCOL_MESSAGES_H_
#define BINFLEET_SERVER_PROTOCOL_MESSAGES_H_

#include <cstdint>

#include "binfleet/lead/v1/lead.pb.h"
#include "binfleet/stored/v1/stored.pb.h"
#include "binfleet/worker/v1/worker.pb.h"

namespace binfleet {

// The messages of the worker protocol, of data directories, and between coordinators.
namespace worker_pb = worker::v1;
namespace stored_pb = stored::v1;
namespace lead_pb = lead::v1;

// See RegisterRequest.protocol.
inline constexpr uint32_t kWorkerProtocol = 4;

inline bool IsSame(const worker_pb::Membership& a, const worker_pb::Membership& b) {
  return a.fleet() == b.fleet() && a.coordinator() == b.coordinator() && a.worker() == b.worker() &&
         a.incarnation() == b.incarnation();
}

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PROTOCOL_MESSAGES_H_
