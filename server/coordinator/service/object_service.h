#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_OBJECT_SERVICE_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_OBJECT_SERVICE_H_

#include <functional>
#include <string>

#include "server/coordinator/log/garbage_collector.h"
#include "server/coordinator/service/options.h"
#include "server/protocol/messages.h"
#include "server/rpc/service.h"

namespace binfleet {

// Workers may touch only the objects that the lead has named to them.
absl::Status CheckNamed(const GarbageCollector& objects, const std::string& object);

// The calls of binfleet.worker.v1.Registry that reach the store, which each coordinator serves.
class ObjectService final : public Service {
 public:
  // CheckNamed, here or on the lead.
  using Check = std::function<absl::Status(const std::string& object, const CancelCheck&)>;

  ObjectService(const CoordinatorOptions& options, ObjectAccess& store, Check check);

 private:
  absl::StatusOr<worker_pb::Done> PutObject(const ServerCall& call,
                                            const Receive<worker_pb::ObjectChunk>& receive);
  absl::Status GetObject(const ServerCall& call, const worker_pb::ObjectRange& request,
                         const Send<worker_pb::ObjectChunk>& send);

  ObjectAccess& store_;
  const Check check_;
  Executor executor_{16};  // Each thread holds an object in memory.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_OBJECT_SERVICE_H_
