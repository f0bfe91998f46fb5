#include "kernels/host.h"

#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "gtest/gtest.h"

namespace binfleet {
namespace {

// `files` are by path under /sys/fs/cgroup.
CgroupLimits LimitsWith(const std::string& cgroups,
                        const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups-" + std::to_string(getpid());
  const auto write = [](const std::filesystem::path& path, const std::string& text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", cgroups);
  for (const auto& [path, text] : files) write(root / "sys/fs/cgroup" / path, text);
  const CgroupLimits limits = ReadCgroupLimits(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(CgroupTest, ContainerSeesItsLimitsAtTheTop) {
  const CgroupLimits limits =
      LimitsWith("0::/", {{"memory.max", "4294967296"}, {"cpu.max", "150000 100000"}});
  EXPECT_EQ(limits.memory_bytes, 4294967296);
  EXPECT_EQ(limits.cores, 1.5);
}

TEST(CgroupTest, LowestAncestorCounts) {
  const CgroupLimits limits =
      LimitsWith("0::/slurm/job:7/step/task", {{"slurm/memory.max", "9000"},
                                               {"slurm/job:7/memory.max", "2000"},
                                               {"slurm/job:7/cpu.max", "200000 50000"},
                                               {"slurm/job:7/step/memory.max", "3000"},
                                               {"slurm/job:7/step/task/memory.max", "max"},
                                               {"slurm/job:7/step/task/cpu.max", "max 100000"},
                                               {"slurm/job:8/memory.max", "1000"}});
  EXPECT_EQ(limits.memory_bytes, 2000);
  EXPECT_EQ(limits.cores, 4);
}

TEST(CgroupTest, Version1HasAHierarchyForEachController) {
  // The container's own cgroup is mounted for the cores, and the whole tree for memory.
  const CgroupLimits limits = LimitsWith("5:cpu,cpuacct:/docker/a\n4:memory:/job/step\n0::/",
                                         {{"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                                          {"cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                          {"memory/memory.limit_in_bytes", "9223372036854771712"},
                                          {"memory/job/memory.limit_in_bytes", "5000"}});
  EXPECT_EQ(limits.memory_bytes, 5000);
  EXPECT_EQ(limits.cores, 0.5);
}

TEST(CgroupTest, NoLimitIsInfinite) {
  for (const CgroupLimits& limits :
       {LimitsWith("", {}), LimitsWith("0::/", {{"memory.max", "max"}, {"cpu.max", "max 100000"}}),
        LimitsWith("1:cpu:/",
                   {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}})}) {
    EXPECT_TRUE(std::isinf(limits.memory_bytes));
    EXPECT_TRUE(std::isinf(limits.cores));
  }
}

}  // namespace
}  // namespace binfleet
