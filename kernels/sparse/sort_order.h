#ifndef BINFLEET_KERNELS_SPARSE_SORT_ORDER_H_
#define BINFLEET_KERNELS_SPARSE_SORT_ORDER_H_

#include <cstdint>
#include <span>
#include <vector>

namespace binfleet {

struct PlacedNumber {
  uint64_t number;
  uint64_t place;  // Where it was.
};

// Sorts on the host. Equal numbers keep their order.
std::vector<PlacedNumber> SortOrder(std::span<const uint64_t> numbers);

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_SORT_ORDER_H_
