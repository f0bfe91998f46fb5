#ifndef BINFLEET_TESTS_KERNELS_GPU_LIMITS_H_
#define BINFLEET_TESTS_KERNELS_GPU_LIMITS_H_

#include <cstdlib>
#include <map>
#include <optional>
#include <string>

#include "kernels/backend.h"

namespace binfleet {

inline constexpr GpuLimits kT4 = {40, 64 << 10, 4 << 20};
inline constexpr GpuLimits kL40s = {142, 99 << 10, 96 << 20};

// Those that BINFLEET_TEST_GPU names, if it is set.
inline std::optional<GpuLimits> ChosenGpuLimits() {
  const char* name = std::getenv("BINFLEET_TEST_GPU");
  if (name == nullptr) return std::nullopt;
  return std::map<std::string, GpuLimits>{{"t4", kT4}, {"l40s", kL40s}}.at(name);
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_KERNELS_GPU_LIMITS_H_
