#include "kernels/cuda/free_list.h"

#include <iterator>

namespace binfleet::cuda {

std::optional<uint64_t> FreeList::Take(uint64_t bytes) {
  const auto found = by_size_.lower_bound({bytes, 0});
  if (found == by_size_.end()) return std::nullopt;
  const auto [size, offset] = *found;
  Erase(by_offset_.find(offset));
  Give(offset + bytes, size - bytes);
  return offset;
}

void FreeList::Give(uint64_t offset, uint64_t bytes) {
  if (bytes == 0) return;
  if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) {
    bytes += next->second;
    Erase(next);
  }
  if (const auto next = by_offset_.lower_bound(offset); next != by_offset_.begin()) {
    const auto previous = std::prev(next);
    if (previous->first + previous->second == offset) {
      offset = previous->first;
      bytes += previous->second;
      Erase(previous);
    }
  }
  by_offset_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void FreeList::Erase(Parts::iterator part) {
  by_size_.erase({part->second, part->first});
  by_offset_.erase(part);
}

}  // namespace binfleet::cuda
