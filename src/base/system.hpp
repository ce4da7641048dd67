#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

namespace ferry::detail {

/// What a process may use.
struct Allowance {
  std::size_t cores;
  std::size_t memory;
  /// What all of a cgroup's processes have left of its limit.
  std::size_t unused_memory = SIZE_MAX;
};

/// Lowers `machine` to the tightest limits of the process's cgroups (v1 or v2) and their parents.
/// `root` stands for "/".
Allowance apply_cgroups(Allowance machine, const std::filesystem::path& root);

/// The bytes of memory that this process may use.
std::size_t usable_memory();

/// How many ranks of one job share this machine: torchrun's `LOCAL_WORLD_SIZE`, else 1.
std::size_t local_ranks();

/// This rank's share of what could still be taken, without swapping or passing the limit. It is an
/// estimate.
std::size_t available_memory();

/// How many threads share a large copy: `FERRY_THREADS`, else this rank's share of the cores that
/// affinity and quota allow. Throws `InvalidArgument` if the variable is not a sensible number.
std::size_t worker_count();

std::size_t page_size() noexcept;

/// The make and model, or just "CPU" where the system does not say.
std::string processor_name();

}  // namespace ferry::detail
