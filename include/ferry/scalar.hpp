#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>

#include <ferry/dtype.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// One element of any dtype that is not packed, such as the value for `fill`.
class Scalar {
 public:
  /// Makes a scalar from a C++ number, with the dtype of `T`.
  template <HasDType T>
  Scalar(T value) : Scalar(dtype_of<T>, std::as_bytes(std::span(&value, 1))) {}

  /// Makes a scalar from the bytes of one element. Throws `InvalidArgument` if there are more or
  /// fewer bytes than that.
  Scalar(DType dtype, std::span<const std::byte> bytes);

  /// Returns the type of the element.
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  /// Returns the bytes of the element, which stay valid as long as this scalar does.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return std::span(bytes_).first(dtype_bits(dtype_) / 8);
  }

  /// Returns the value cast to `dtype`, by the rules of `copy`. Throws `Unsupported` for a cast
  /// from or to a packed or quantised dtype.
  [[nodiscard]] Scalar astype(DType dtype) const;

 private:
  std::array<std::byte, 16> bytes_{};
  DType dtype_;
};

/// Describes the value as text, without blocking.
[[nodiscard]] std::string to_string(const Scalar& value);

}  // namespace ferry

#pragma GCC visibility pop
