#include "kernels/machine.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include <unistd.h>

#include "base/checked.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/system.hpp"
#include "kernels/kernels.hpp"

namespace ferry::kernels {
namespace {

using detail::KiB;
using detail::MiB;

/// The size is capped, because a virtual machine reports the whole of a cache that it shares with
/// its neighbours.
std::size_t usable_cache() noexcept {
  constexpr std::size_t most = 32 * MiB;
#ifdef _SC_LEVEL3_CACHE_SIZE
  const long reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
  if (reported > 0) return std::min(static_cast<std::size_t>(reported), most);
#endif
  return most;
}

Machine probe() noexcept {
  const char* cap = std::getenv("FERRY_SIMD");
  // A bad FERRY_THREADS is reported by the runtime, which is allowed to throw.
  std::size_t threads = 1;
  detail::attempt([&] { threads = detail::worker_count(); });
  return {.kernels = &choose_kernel_set(supported_kernel_sets(), cap ? cap : ""),
          .threads = threads,
          .thread_bytes = 128 * KiB,
          .cache_bytes = usable_cache(),
          .tile_bytes = largest_tile,
          .core_bytes = 768 * KiB};
}

}  // namespace

const Machine& Machine::host() noexcept {
  struct Probed {
    Machine value = probe();
  };
  static constinit detail::ProcessLocal<Probed> of_process;  // A forked child may have other cores.
  static const Machine first = probe();
  const Machine* machine = &first;  // Used if there is no memory for `of_process`.
  detail::attempt([&] { machine = &of_process.get().value; });
  return *machine;
}

std::string_view simd_level() noexcept { return Machine::host().kernels->name; }

const KernelSet& choose_kernel_set(std::span<const KernelSet> sets, std::string_view cap) noexcept {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const KernelSet& set : sets) {
    if (std::ranges::equal(set.name, cap, {}, lower, lower)) return set;
  }
  return sets.back();
}

}  // namespace ferry::kernels
