#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_SERVER_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/coordinator/service/options.h"
#include "server/storage/directory.h"

namespace binfleet {

class Authenticator;
class ObjectStore;
struct Coordinator;

// A coordinator that serves until it is destroyed.
class CoordinatorServer {
 public:
  // Both are null for one that keeps nothing, and otherwise outlive it.
  static absl::StatusOr<std::unique_ptr<CoordinatorServer>> Start(const CoordinatorOptions& options,
                                                                  Directory* directory,
                                                                  ObjectStore* store);
  ~CoordinatorServer();

  const std::string& address() const;
  Coordinator& coordinator();
  const Authenticator& authenticator() const;

  // Call it every heartbeat. After an error the coordinator cannot go on.
  absl::Status Tick();

  // Takes no more tasks, and gives those that are open a moment to finish.
  void WindDown();

 private:
  struct Parts;

  explicit CoordinatorServer(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_SERVER_H_
