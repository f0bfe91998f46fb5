// How the totals of different threads are added, without losing their rounding errors.
#ifndef BINFLEET_KERNELS_CUDA_TOTAL_CUH_
#define BINFLEET_KERNELS_CUDA_TOTAL_CUH_

#include "kernels/cuda/cell.cuh"
#include "kernels/scaled_total.h"
#include "kernels/total.h"

namespace binfleet::cuda {

// Returns the rounding error, which follows exactly from the number that the atomic found.
__device__ inline double AtomicAddRounded(double* into, double x) {
  return x == 0 ? 0 : RoundingError(atomicAdd(into, x), x);
}

__device__ inline void AtomicAdd(LongSum* into, LongSum value) {
  value.errors.Add(AtomicAddRounded(&into->sum, value.sum));
  value.errors.residual += AtomicAddRounded(&into->errors.sum, value.errors.sum);
  if (value.errors.residual != 0) atomicAdd(&into->errors.residual, value.errors.residual);
}

template <Storage S>
__device__ void AtomicAdd(Total<S>* into, const Total<S>& total) {
  if constexpr (Total<S>::kCompensated) {
#pragma unroll
    for (int i = 0; i < Cell<S>::kWords; ++i) AtomicAdd(&into->numbers[i], total.numbers[i]);
  } else {
    AtomicAdd(into->numbers, Cell<S>::Read(total.numbers));
  }
}

__device__ inline void AtomicAdd(Compensated* into, Compensated value) {
  value.residual += AtomicAddRounded(&into->sum, value.sum);
  if (value.residual != 0) atomicAdd(&into->residual, value.residual);
}

__device__ inline void AtomicAdd(Maximum* into, Maximum value) {
  if (value.count == 0) return;
  atomicMax(reinterpret_cast<AtomicWord*>(&into->key), value.key);
  atomicAdd(reinterpret_cast<AtomicWord*>(&into->count), value.count);
}

template <Storage S, Reduction R>
__device__ void AtomicAdd(ScaledTotal<S, R>* into, const ScaledTotal<S, R>& total) {
#pragma unroll
  for (size_t i = 0; i < ScaledTotal<S, R>::kNumbers; ++i)
    AtomicAdd(&into->numbers[i], total.numbers[i]);
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_TOTAL_CUH_
