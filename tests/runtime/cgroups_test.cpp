#include "runtime/base/cgroups.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>

namespace onnxrun {
namespace {

std::map<std::string, std::string> files;

Cgroups with_files(std::map<std::string, std::string> contents) {
  files = std::move(contents);
  return Cgroups([](const std::string& path) { return files[path]; });
}

TEST(Cgroups, TakesTheTightestAncestorInVersion1) {
  const Cgroups groups = with_files({
      {"/proc/self/cgroup", "9:cpuset:/other\n5:cpuacct,cpu:/jobs/17\n4:memory:/a/b/c\n0::/\n"},
      {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
      {"/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
      {"/sys/fs/cgroup/cpu/jobs/cpu.cfs_quota_us", "400000\n"},
      {"/sys/fs/cgroup/cpu/jobs/cpu.cfs_period_us", "100000\n"},
      {"/sys/fs/cgroup/cpu/jobs/17/cpu.cfs_quota_us", "75000\n"},
      {"/sys/fs/cgroup/cpu/jobs/17/cpu.cfs_period_us", "50000\n"},
      {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
      {"/sys/fs/cgroup/memory/a/b/memory.limit_in_bytes", "1000000\n"},
      {"/sys/fs/cgroup/memory/a/b/c/memory.limit_in_bytes", "2000000\n"},
  });
  EXPECT_EQ(groups.cpus(), 1.5);
  EXPECT_EQ(groups.memory(), 1e6);
}

TEST(Cgroups, TakesTheTightestAncestorInVersion2) {
  const Cgroups groups = with_files({{"/proc/self/cgroup", "1:name=systemd:/x\n0::/a/b\n"},
                                     {"/sys/fs/cgroup/a/cpu.max", "200000 100000\n"},
                                     {"/sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                                     {"/sys/fs/cgroup/a/memory.max", "max\n"},
                                     {"/sys/fs/cgroup/a/b/memory.max", "4096\n"}});
  EXPECT_EQ(groups.cpus(), 2);
  EXPECT_EQ(groups.memory(), 4096);
}

TEST(Cgroups, FindsAContainersOwnGroupAtTheRoot) {
  const Cgroups groups = with_files({{"/proc/self/cgroup", "4:memory:/docker/abc\n"},
                                     {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"}});
  EXPECT_EQ(groups.memory(), 4096);
  EXPECT_TRUE(std::isinf(groups.cpus()));
}

}  // namespace
}  // namespace onnxrun
