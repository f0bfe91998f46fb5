#ifndef BINFLEET_SERVER_COORDINATOR_FOLLOWER_FOLLOWER_SERVICES_H_
#define BINFLEET_SERVER_COORDINATOR_FOLLOWER_FOLLOWER_SERVICES_H_

#include <memory>
#include <vector>

#include "server/coordinator/follower/follower.h"
#include "server/rpc/service.h"

namespace binfleet {

// All that a follower serves: its own fills, segments and objects, and the rest by way of the lead.
class FollowerServices {
 public:
  explicit FollowerServices(Follower& follower);

  const std::vector<const Service*>& all() const { return all_; }

 private:
  StreamLimit streams_;
  std::vector<std::shared_ptr<const Service>> owned_;
  std::vector<const Service*> all_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_FOLLOWER_FOLLOWER_SERVICES_H_
