#ifndef BINFLEET_SERVER_RPC_ROUTES_H_
#define BINFLEET_SERVER_RPC_ROUTES_H_

#include <map>
#include <memory>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/rpc/service.h"

namespace binfleet {

// The methods of some services, and the calls that are using them. Thread-safe.
class Routes {
 public:
  // Where two have the same method, the first serves it.
  explicit Routes(std::span<const Service* const> services);

  // Null for one that is not served. It lives as long as its service.
  const Method* Find(const std::string& path) const;

  // Fails once it has been closed.
  absl::Status AddCall(const CallPtr& call);
  void RemoveCall(const ServerCall* call);

  // Aborts its calls with `cause`, and refuses further ones.
  void Close(const absl::Status& cause);
  // After Close. The services may be destroyed once this has returned.
  void AwaitCalls() const;

 private:
  std::map<std::string, Method> methods_;
  mutable absl::Mutex mutex_;
  absl::Status closed_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<const ServerCall*, std::weak_ptr<ServerCall>> calls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_ROUTES_H_
