#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

namespace ferry::detail {

/// The resources that a process may use.
struct ResourceLimits {
  std::size_t cores;
  std::size_t memory;
  /// The memory that is left under the cgroup's limit, counting all of its processes.
  std::size_t unused_memory = SIZE_MAX;
};

/// Lowers `machine` to the tightest limits of the process's cgroups (v1 or v2) and their parents.
/// `root` stands for "/".
ResourceLimits apply_cgroups(ResourceLimits machine, const std::filesystem::path& root);

/// Returns the bytes of memory that this process may use.
std::size_t usable_memory();

/// Returns how many ranks of one job share this machine: torchrun's `LOCAL_WORLD_SIZE`, else 1.
std::size_t local_ranks();

/// Estimates this rank's share of the memory that could still be allocated without swapping or
/// exceeding a cgroup's limit.
std::size_t available_memory();

/// Returns how many threads share a large copy: `FERRY_THREADS`, else this rank's share of the
/// cores that affinity and quota allow. Throws `InvalidArgument` unless the variable is a number
/// from 1 to 1024.
std::size_t worker_count();

std::size_t page_size() noexcept;

/// Returns the processor's make and model, or "CPU" if the system does not say.
std::string processor_name();

}  // namespace ferry::detail
