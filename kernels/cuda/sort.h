// CUB's radix sort behind a plain function, so that it is compiled once.
#ifndef BINFLEET_KERNELS_CUDA_SORT_H_
#define BINFLEET_KERNELS_CUDA_SORT_H_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace binfleet::cuda {

struct SortJob {
  uint32_t count = 0;
  size_t key_bytes = 4;  // Or 8.
  int begin_bit = 0;
  int end_bit = 0;
  const void* keys = nullptr;
  void* sorted_keys = nullptr;
  const uint64_t* values = nullptr;
  uint64_t* sorted_values = nullptr;  // Null sorts the keys alone.
};

// With a null `work`, it only sets `work_bytes`.
cudaError_t Sort(const SortJob& job, void* work, size_t& work_bytes, cudaStream_t stream);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_SORT_H_
