#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/kernel_set.hpp"

namespace ferry::kernels {

/// Converts runs of adjacent elements from one dtype to another, or copies them if the bits stay
/// the same.
class Cast {
 public:
  Cast(const KernelSet& kernels, DType dst, DType src) noexcept;

  [[nodiscard]] bool changes_bits() const noexcept { return changes_bits_; }
  [[nodiscard]] std::int64_t dst_size() const noexcept { return dst_size_; }
  [[nodiscard]] std::int64_t src_size() const noexcept { return src_size_; }

  void operator()(std::byte* dst, const std::byte* src, std::int64_t count,
                  Store store) const noexcept {
    if (to_f32_) {
      through_f32(dst, src, count, store);
    } else {
      last_(dst, src, static_cast<std::size_t>(changes_bits_ ? count : count * dst_size_), store);
    }
  }

 private:
  void through_f32(std::byte* dst, const std::byte* src, std::int64_t count,
                   Store store) const noexcept;

  std::int64_t dst_size_;
  std::int64_t src_size_;
  bool changes_bits_;
  RunKernel to_f32_ = nullptr;  // Set if the cast takes two steps, through f32.
  RunKernel last_;
};

}  // namespace ferry::kernels
