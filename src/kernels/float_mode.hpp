#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ferry::kernels {

/// While this object lives, the thread rounds to nearest and keeps subnormals, as the casts and
/// decoders assume. A program may have set another mode, as `torch.set_flush_denormal` does, and
/// the library's workers inherit the mode of the thread that starts them.
class DefaultFloatMode {
 public:
  DefaultFloatMode() noexcept {
    if (differs()) write(standard);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (differs()) write(outer_);
  }

 private:
#ifdef __x86_64__
  static constexpr std::uint64_t standard = 0x1F80;
  static constexpr std::uint64_t status_flags = 0x3F;
  static std::uint64_t read() noexcept { return _mm_getcsr(); }
  static void write(std::uint64_t mode) noexcept { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t standard = 0;
  static constexpr std::uint64_t status_flags = 0;
  static std::uint64_t read() noexcept {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) noexcept {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  }
#else
  static constexpr std::uint64_t standard = 0;
  static constexpr std::uint64_t status_flags = 0;
  static std::uint64_t read() noexcept { return standard; }
  static void write(std::uint64_t /*mode*/) noexcept {}
#endif

  [[nodiscard]] bool differs() const noexcept { return (outer_ & ~status_flags) != standard; }

  const std::uint64_t outer_ = read();
};

}  // namespace ferry::kernels
