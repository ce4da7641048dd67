#include "base/system.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>
#include <thread>

#include <sched.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/process.hpp"

namespace ferry::detail {
namespace {

std::optional<std::size_t> parse_positive(std::string_view text) {
  const std::optional<std::size_t> value = whole_number(text);
  return value == 0U ? std::nullopt : value;
}

/// Reads one word of a cgroup file as a limit. "max", "-1" and a missing file all mean no limit.
std::optional<std::size_t> read_limit(const std::string& file, int word = 0) {
  std::ifstream in(file);
  std::string text;
  for (int i = 0; i <= word; ++i) in >> text;
  return in ? parse_positive(text) : std::nullopt;
}

/// Reads the number after `label` in a file such as /proc/meminfo.
std::optional<std::size_t> read_figure(const std::string& file, std::string_view label) {
  std::ifstream in(file);
  std::string word;
  while (in >> word && word != label) {
  }
  std::size_t figure = 0;
  return in >> figure ? std::optional(figure) : std::nullopt;
}

/// Returns the memory that a cgroup uses. The page cache is left out, because the kernel reclaims
/// it.
std::size_t memory_held_by(const std::string& group) {
  const auto figure = [&](const char* label) { return read_figure(group + "/memory.stat", label); };
  if (const auto version_1 = figure("total_rss")) {
    return *version_1 + figure("total_shmem").value_or(0);
  }
  return figure("anon").value_or(0) + figure("shmem").value_or(0);
}

void apply_group(ResourceLimits& limits, const std::string& group) {
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (const auto bytes = read_limit(group + '/' + file)) {
      limits.memory = std::min(limits.memory, *bytes);
      limits.unused_memory =
          std::min(limits.unused_memory, *bytes - std::min(*bytes, memory_held_by(group)));
    }
  }
  const auto apply_quota = [&](std::optional<std::size_t> quota,
                               std::optional<std::size_t> period) {
    if (quota && period) limits.cores = std::min(limits.cores, (*quota - 1) / *period + 1);
  };
  apply_quota(read_limit(group + "/cpu.max"), read_limit(group + "/cpu.max", 1));
  apply_quota(read_limit(group + "/cpu.cfs_quota_us"), read_limit(group + "/cpu.cfs_period_us"));
}

/// Counts the cores on which a process may run. 0 means this process.
std::size_t affinity_cores([[maybe_unused]] pid_t process = 0) {
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(process, sizeof set, &set) == 0)
    return static_cast<std::size_t>(CPU_COUNT(&set));
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

/// The result is cached, but a forked child probes again, because it is often given cores of its
/// own.
const ResourceLimits& process_limits() {
  struct Probed {
    ResourceLimits value = apply_cgroups(
        {affinity_cores(), static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page_size()}, "/");
  };
  static constinit ProcessLocal<Probed> probed;
  return probed.get().value;
}

/// Returns this rank's share of the launcher's cores. The launcher is asked because it may have
/// bound each rank to fewer cores already.
std::size_t cores_of_rank() {
  if (local_ranks() == 1) return process_limits().cores;
  const std::size_t shared = apply_cgroups({affinity_cores(getppid())}, "/").cores;
  return std::clamp<std::size_t>(shared / local_ranks(), 1, process_limits().cores);
}

std::size_t choose_worker_count() {
  const std::optional<std::size_t> count = environment_number("FERRY_THREADS", 1, 1024);
  return count ? *count : cores_of_rank();
}

}  // namespace

// Paths are joined as text: GCC 12's `path::operator/=` can free twice when memory runs out.
ResourceLimits apply_cgroups(ResourceLimits machine, const std::filesystem::path& root) {
  std::ifstream memberships(root.native() + "/proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 has no controllers, and is mounted at the top.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    // A container sees its own group at the mount point, whatever the path says.
    const std::string mount = root.native() + "/sys/fs/cgroup/" + controllers;
    if (!path.ends_with('/')) path += '/';
    for (std::size_t end = 0; end != std::string::npos; end = path.find('/', end + 1)) {
      apply_group(machine, mount + path.substr(0, end));
    }
  }
  return machine;
}

std::size_t usable_memory() { return process_limits().memory; }

std::size_t local_ranks() {
  const char* text = std::getenv("LOCAL_WORLD_SIZE");
  return text == nullptr ? 1 : parse_positive(text).value_or(1);
}

std::size_t available_memory() {
  const std::optional<std::size_t> kibibytes = read_figure("/proc/meminfo", "MemAvailable:");
  const std::size_t on_machine = kibibytes ? *kibibytes << 10U : usable_memory() / 2;
  return std::min(on_machine, apply_cgroups({}, "/").unused_memory) / local_ranks();
}

std::size_t worker_count() {
  struct Chosen {
    std::size_t value = choose_worker_count();
  };
  static constinit ProcessLocal<Chosen> count;
  return count.get().value;
}

std::size_t page_size() noexcept {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

std::string processor_name() {
#ifdef __APPLE__
  std::array<char, 128> name{};
  std::size_t size = name.size() - 1;
  if (sysctlbyname("machdep.cpu.brand_string", name.data(), &size, nullptr, 0) == 0) {
    return name.data();
  }
#else
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
#endif
  return "CPU";
}

}  // namespace ferry::detail
