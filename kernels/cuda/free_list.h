#ifndef BINFLEET_KERNELS_CUDA_FREE_LIST_H_
#define BINFLEET_KERNELS_CUDA_FREE_LIST_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace binfleet::cuda {

// The unused parts of a range of bytes. Not thread-safe.
class FreeList {
 public:
  // The offset of `bytes`, above zero, from the smallest free part that has room.
  std::optional<uint64_t> Take(uint64_t bytes);

  // Frees bytes that are not free, and joins them with their free neighbours.
  void Give(uint64_t offset, uint64_t bytes);

 private:
  using Parts = std::map<uint64_t, uint64_t>;

  void Erase(Parts::iterator part);

  Parts by_offset_;                                  // Offset, then size.
  std::set<std::pair<uint64_t, uint64_t>> by_size_;  // Size, then offset.
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_FREE_LIST_H_
