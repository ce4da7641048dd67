#include "kernels/kernel_set.hpp"

#include "kernels/portable/portable.hpp"
#include "kernels/simd/simd.hpp"

#if defined(FERRY_HAS_HIGHWAY) && defined(__x86_64__)
#include <cpuid.h>
#endif

namespace ferry::kernels {
namespace {

#if defined(FERRY_HAS_HIGHWAY) && defined(__x86_64__)

/// Checks every feature that Highway's AVX2 target lets the compiler use. The built-in also checks
/// that the system saves the wide registers, but older releases of clang do not know F16C by name.
bool has_avx2() noexcept {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  constexpr unsigned needed = bit_F16C | bit_FMA | bit_AES | bit_PCLMUL;
  __builtin_cpu_init();
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & needed) == needed &&
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
}

/// The kernels do not use VBMI2. It is checked to tell Ice Lake, Zen 4 and later processors from
/// earlier ones, on which 512-bit instructions lower the clock for all other work as well.
bool has_avx512() noexcept {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2");
}

#endif

struct SupportedSets {
  SupportedSets() noexcept {
    sets[count++] = portable::kernel_set();
#if defined(FERRY_HAS_HIGHWAY) && defined(__x86_64__)
    if (!has_avx2()) return;
    add<32>("AVX2");
    if (has_avx512()) add<64>("AVX-512");
#elif defined(FERRY_HAS_HIGHWAY)
    add<16>("NEON");
#endif
  }

  template <std::size_t VectorBytes>
  void add(std::string_view name) noexcept {
    KernelSet& set = sets[count++] = sets.front();
    set.name = name;
    set.vector_bytes = VectorBytes;
    simd::add_streams<VectorBytes>(set);
    simd::add_casts<VectorBytes>(set);
    simd::add_shuffles<VectorBytes>(set);
    simd::add_transposes<VectorBytes>(set);
    simd::add_streamed_transposes<VectorBytes>(set);
  }

  std::array<KernelSet, 3> sets;
  std::size_t count = 0;
};

}  // namespace

std::span<const KernelSet> supported_kernel_sets() noexcept {
  static const SupportedSets supported;
  return std::span(supported.sets).first(supported.count);
}

}  // namespace ferry::kernels
