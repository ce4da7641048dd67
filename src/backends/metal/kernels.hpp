#pragma once

#include <cstddef>
#include <span>

#include "backends/metal/memory.hpp"

namespace ferry::metal {

/// The text of kernels.metal.
extern const char* const kernel_source;

/// The kernels, compiled for one device. They move less than 2 GiB at a time.
class Kernels {
 public:
  /// The size of a fill's element must divide this.
  static constexpr std::size_t pattern_size = 16;

  /// Compiles the kernels. Throws `Unsupported`, with the compiler's message, if that fails.
  explicit Kernels(Id device);

  /// Each adds one dispatch to a compute encoder.
  void copy(Id encoder, Position dst, Position src, std::size_t size) const;
  void fill(Id encoder, Position dst, std::size_t size, std::span<const std::byte> element) const;

 private:
  Ref copy_;
  Ref fill_;
};

}  // namespace ferry::metal
