#include "kernels/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace binfleet {
namespace {

// No limit is "max" in version 2, and -1 or a huge number in version 1.
void LowerTo(const std::string& folder, CgroupLimits& limits) {
  for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
    if (double bytes = 0; std::ifstream(folder + name) >> bytes && bytes > 0) {
      limits.memory_bytes = std::min(limits.memory_bytes, bytes);
    }
  }
  double quota = 0;
  double period = 0;
  std::ifstream(folder + "/cpu.max") >> quota >> period;
  std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
  std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, quota / period);
}

// Read once, since every read of a histogram asks.
const CgroupLimits& OwnLimits() {
  static const CgroupLimits limits = ReadCgroupLimits("/");
  return limits;
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  std::ifstream cgroups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    // ID:CONTROLLERS:PATH. Version 1 mounts a hierarchy under its controllers, and 2 names none.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::string folder = absl::StrCat(root, "/sys/fs/cgroup/", fields[1]);
    // From the top, which may be a container's own cgroup. The rest of PATH is then missing.
    LowerTo(folder, limits);
    for (const absl::string_view name : absl::StrSplit(fields[2], '/', absl::SkipEmpty())) {
      absl::StrAppend(&folder, "/", name);
      LowerTo(folder, limits);
    }
  }
  return limits;
}

uint64_t UsableMemoryBytes() {
  const auto physical = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return static_cast<uint64_t>(std::min(physical, OwnLimits().memory_bytes));
}

int CountCores() {
  cpu_set_t cores;
  const double allowed = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return static_cast<int>(std::min(allowed, std::ceil(OwnLimits().cores)));
}

}  // namespace binfleet
