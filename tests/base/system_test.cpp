#include "base/system.hpp"

#include <map>
#include <string>

#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

constexpr detail::ResourceLimits machine{64, 1024 * MiB * 256};

using Files = std::map<std::string, std::string>;

detail::ResourceLimits limits_in(const std::string& membership, const Files& files) {
  const TempFolder root;
  root.write("proc/self/cgroup", membership);
  for (const auto& [name, contents] : files) root.write("sys/fs/cgroup/" + name, contents);
  return detail::apply_cgroups(machine, root.path());
}

std::pair<std::size_t, std::size_t> probe(const std::string& membership, const Files& files) {
  const detail::ResourceLimits limits = limits_in(membership, files);
  return {limits.cores, limits.memory};
}

const std::pair<std::size_t, std::size_t> limited{3, 512 * MiB};
const std::pair unlimited{machine.cores, machine.memory};

TEST(Cgroups, Version2TakesTheTightestLimitOnThePath) {
  EXPECT_EQ(probe("0::/pod/job\n", {{"pod/memory.max", "536870912\n"},
                                    {"pod/job/memory.max", "1073741824\n"},
                                    {"pod/job/cpu.max", "250000 100000\n"}}),
            limited);
  EXPECT_EQ(probe("0::/\n", {{"memory.max", "max\n"}, {"cpu.max", "max 100000\n"}}), unlimited);
}

TEST(Cgroups, TheLevelAtWhichMemoryIsThrottledIsALimitToo) {
  EXPECT_EQ(probe("0::/\n", {{"memory.max", "max\n"}, {"memory.high", "536870912\n"}}).second,
            512 * MiB);
}

TEST(Cgroups, Version1IsFoundAtAContainersMountPoint) {
  const std::string membership =
      "7:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n1:name=systemd:/\n";
  const auto files = [](const char* memory, const char* quota) {
    return std::map<std::string, std::string>{{"memory/memory.limit_in_bytes", memory},
                                              {"cpu,cpuacct/cpu.cfs_quota_us", quota},
                                              {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}};
  };
  EXPECT_EQ(probe(membership, files("536870912\n", "300000\n")), limited);
  EXPECT_EQ(probe(membership, files("9223372036854771712\n", "-1\n")), unlimited);
}

TEST(Cgroups, MemoryThatHoldsOnlyCachedFilesIsUnused) {
  const Files version_2{{"memory.max", "1000\n"},
                        {"memory.stat", "anon 300\nfile 650\nshmem 50\n"}};
  EXPECT_EQ(limits_in("0::/\n", version_2).unused_memory, 650U);
  const Files version_1{{"memory/memory.limit_in_bytes", "1000\n"},
                        {"memory/memory.stat", "rss 1\ntotal_cache 200\ntotal_rss 1200\n"}};
  EXPECT_EQ(limits_in("4:memory:/\n", version_1).unused_memory, 0U);
}

TEST(Cgroups, NoneMeansTheMachine) { EXPECT_EQ(probe("", {}), unlimited); }

}  // namespace
}  // namespace ferry::testing
