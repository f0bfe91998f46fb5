#include "kernels/cuda/communicator.h"

namespace binfleet::cuda {

absl::StatusOr<std::string> NewNcclId() {
  return absl::UnimplementedError("this build has no NCCL; install nccl.h and build again");
}

absl::StatusOr<std::unique_ptr<Communicator>> JoinNccl(const Context& /*context*/,
                                                       const std::string& /*id*/, int /*rank*/,
                                                       int /*ranks*/, const CancelCheck& /*wait*/) {
  return NewNcclId().status();
}

}  // namespace binfleet::cuda
