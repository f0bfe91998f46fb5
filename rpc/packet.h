#ifndef BINFLEET_RPC_PACKET_H_
#define BINFLEET_RPC_PACKET_H_

#include <memory>
#include <string>

namespace binfleet {

// A serialised message. Sending it, however often, does not copy it.
using Packet = std::shared_ptr<const std::string>;

}  // namespace binfleet

#endif  // BINFLEET_RPC_PACKET_H_
