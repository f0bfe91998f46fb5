// How much of its host this process may use. In a container or a batch job, cgroups make that less
// than the host has.
#ifndef BINFLEET_KERNELS_HOST_H_
#define BINFLEET_KERNELS_HOST_H_

#include <cstdint>
#include <limits>
#include <string>

namespace binfleet {

uint64_t UsableMemoryBytes();
int CountCores();

struct CgroupLimits {
  double memory_bytes = std::numeric_limits<double>::infinity();
  double cores = std::numeric_limits<double>::infinity();
};

// The lowest of this process's cgroups and their ancestors, in version 1 or 2. `root` holds proc/
// and sys/.
CgroupLimits ReadCgroupLimits(const std::string& root);

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_HOST_H_
