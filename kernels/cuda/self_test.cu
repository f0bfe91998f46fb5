#include "kernels/cuda/items.cuh"
#include "kernels/cuda/launch.h"

namespace binfleet::cuda {
namespace {

__global__ void SumIndices(uint32_t count, double* sum) {
  ForEachIndex(count, [&](uint64_t index) { atomicAdd(sum, static_cast<double>(index)); });
}

}  // namespace

cudaError_t LaunchSelfTest(const Gpu& gpu, uint32_t count, double* sum) {
  return LaunchOver(gpu, count, SumIndices, count, sum);
}

}  // namespace binfleet::cuda
