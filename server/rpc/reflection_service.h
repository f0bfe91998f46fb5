#ifndef BINFLEET_SERVER_RPC_REFLECTION_SERVICE_H_
#define BINFLEET_SERVER_RPC_REFLECTION_SERVICE_H_

#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"
#include "server/rpc/service.h"

namespace binfleet {

// Server reflection, for callers with any token. gRPC's own plugin cannot list the services of a
// generic dispatcher, and cannot refuse a caller.
class ReflectionService final : public Service {
 public:
  explicit ReflectionService(CallLimits limits);

  // Those that it lists, besides itself.
  void SetServices(const std::vector<const Service*>& services);

 private:
  using Request = grpc::reflection::v1alpha::ServerReflectionRequest;
  using Response = grpc::reflection::v1alpha::ServerReflectionResponse;

  // Answers the request, and then each that follows it.
  void Converse(const CallPtr& call, const Request& request);
  Response Answer(const Request& request) const;

  mutable absl::Mutex mutex_;
  std::set<std::string> service_names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_REFLECTION_SERVICE_H_
