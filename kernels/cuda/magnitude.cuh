// Sums magnitudes, as core/batch.h defines them, over a grid.
#ifndef BINFLEET_KERNELS_CUDA_MAGNITUDE_CUH_
#define BINFLEET_KERNELS_CUDA_MAGNITUDE_CUH_

#include <cstdint>

#include "core/batch.h"
#include "kernels/cuda/items.cuh"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// One thread's sum. It stays above kMaxMagnitude once it has passed that.
class MagnitudeSum {
 public:
  __device__ void Add(uint64_t magnitude) {
    sum_ = (sum_ | magnitude) > kMaxMagnitude ? UINT64_MAX : sum_ + magnitude;
  }

  // The whole warp must call it.
  __device__ void AddTo(Weighed* total) {
    for (int step = 1; step < kWarpSize; step *= 2) Add(__shfl_xor_sync(kAllLanes, sum_, step));
    if (Lane() != 0 || sum_ == 0) return;
    Add(atomicAdd(reinterpret_cast<AtomicWord*>(&total->magnitude), sum_));
    if (sum_ > kMaxMagnitude) total->refused = true;
  }

 private:
  uint64_t sum_ = 0;
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_MAGNITUDE_CUH_
