#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/sort.h"

namespace binfleet::cuda {
namespace {

template <typename Key>
cudaError_t SortAs(const SortJob& job, void* work, size_t& work_bytes, cudaStream_t stream) {
  const auto* keys = static_cast<const Key*>(job.keys);
  auto* sorted_keys = static_cast<Key*>(job.sorted_keys);
  if (job.sorted_values == nullptr) {
    return cub::DeviceRadixSort::SortKeys(work, work_bytes, keys, sorted_keys, job.count,
                                          job.begin_bit, job.end_bit, stream);
  }
  return cub::DeviceRadixSort::SortPairs(work, work_bytes, keys, sorted_keys, job.values,
                                         job.sorted_values, job.count, job.begin_bit, job.end_bit,
                                         stream);
}

}  // namespace

cudaError_t Sort(const SortJob& job, void* work, size_t& work_bytes, cudaStream_t stream) {
  return job.key_bytes == sizeof(uint32_t) ? SortAs<uint32_t>(job, work, work_bytes, stream)
                                           : SortAs<uint64_t>(job, work, work_bytes, stream);
}

}  // namespace binfleet::cuda
