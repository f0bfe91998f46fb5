// What code that compiles for both host and device is built from.
#ifndef BINFLEET_CORE_PORTABLE_H_
#define BINFLEET_CORE_PORTABLE_H_

#include <bit>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define BF_HOST_DEVICE __host__ __device__
#else
#define BF_HOST_DEVICE
#endif

namespace binfleet {

static_assert(std::endian::native == std::endian::little, "arrays travel as they lie in memory");

// Stands for the bin, offset or cell of a row that falls outside the histogram.
inline constexpr uint64_t kDropped = ~uint64_t{0};

template <typename To, typename From>
BF_HOST_DEVICE inline To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

}  // namespace binfleet

#endif  // BINFLEET_CORE_PORTABLE_H_
