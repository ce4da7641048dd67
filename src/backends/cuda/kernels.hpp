#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"
#include "backends/cuda/cuda_driver.hpp"
#include "backends/cuda/device/parameters.hpp"
#include "backends/cuda/module.hpp"

namespace ferry::cuda {

/// The library's kernels on one device. They are optional: the library has a slower fallback for
/// all that they do.
class Kernels {
 public:
  Kernels(const Context& context, Ptx ptx);

  /// The reason why the device can have no kernels, as far as is known without loading them. Empty
  /// if no reason is known.
  [[nodiscard]] const std::string& problem() const noexcept { return problem_; }
  /// Loads every kernel. Throws `Unsupported`, with the reason, if one cannot be loaded.
  void load_all() const;

  // Each of the next three queries may load the kernel that it is about.
  [[nodiscard]] bool can_fill() const noexcept { return has(fill_); }
  /// Whether a kernel can make the copy, and the copy engines would not be faster.
  [[nodiscard]] bool should_copy(backend::Region dst, backend::Region src,
                                 const backend::StridedCopy& copy) const;
  [[nodiscard]] bool can_decode(backend::Region dst, const backend::QuantizedRows& rows,
                                const backend::StridedCopy& copy) const;

  // The caller of the next three holds a `Context::Scope`.
  void fill(CUstream stream, backend::Region dst, std::span<const backend::Axis> axes,
            std::span<const std::byte> element) const;
  void copy(CUstream stream, backend::Region dst, backend::Region src,
            const backend::StridedCopy& copy) const;
  void decode(CUstream stream, backend::Region dst, backend::Region src,
              const backend::QuantizedRows& rows, std::size_t origin,
              const backend::StridedCopy& copy) const;

 private:
  [[nodiscard]] bool has(const Module& kernel) const noexcept {
    return problem_.empty() && kernel.function() != nullptr;
  }
  template <class Item>
  void launch(const Module& kernel, CUstream stream, const ThreadMap& map, const Item& item) const;

  const Context& context_;
  std::string problem_;
  Module move_;
  Module fill_;
  Module cast_;
  Module decode_;
};

}  // namespace ferry::cuda
