#include "server/rpc/routes.h"

#include <vector>

namespace binfleet {

Routes::Routes(std::span<const Service* const> services) {
  for (const Service* service : services) {
    methods_.insert(service->methods().begin(), service->methods().end());
  }
}

const Method* Routes::Find(const std::string& path) const {
  const auto found = methods_.find(path);
  return found == methods_.end() ? nullptr : &found->second;
}

absl::Status Routes::AddCall(const CallPtr& call) {
  const absl::MutexLock lock(&mutex_);
  if (closed_.ok()) calls_[call.get()] = call;
  return closed_;
}

void Routes::RemoveCall(const ServerCall* call) {
  const absl::MutexLock lock(&mutex_);
  calls_.erase(call);
}

void Routes::Close(const absl::Status& cause) {
  std::vector<CallPtr> open;
  {
    const absl::MutexLock lock(&mutex_);
    closed_.Update(cause);
    for (const auto& [address, call] : calls_) open.push_back(call.lock());
  }
  for (const CallPtr& call : open) {
    if (call != nullptr) call->Abort(cause);
  }
}

void Routes::AwaitCalls() const {
  const auto are_done = [this] {
    mutex_.AssertReaderHeld();
    return calls_.empty();
  };
  const absl::MutexLock lock(&mutex_, absl::Condition(&are_done));
}

}  // namespace binfleet
