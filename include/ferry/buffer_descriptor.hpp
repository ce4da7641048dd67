#pragma once

#include <cstddef>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include <ferry/buffer_usage.hpp>
#include <ferry/dtype.hpp>
#include <ferry/memory_location.hpp>
#include <ferry/shape.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// Describes a `Buffer` that is to be made. The buffer either meets the whole description or is
/// refused; only the location is a hint.
struct BufferDescriptor {
  /// Describes untyped, uninitialised memory on the device.
  BufferDescriptor(std::size_t bytes, BufferUsage flags) noexcept : size(bytes), usage(flags) {}

  std::size_t size;   ///< The size in bytes.
  BufferUsage usage;  ///< What the buffer may be used for.
  /// Where the buffer should live. `Buffer::location` says where it was put.
  MemoryLocation location = MemoryLocation::Device;
  /// Whether to zero the bytes that the initial data does not cover.
  bool zero_init = false;
  /// The dtype of a view of the whole buffer. `size` must hold a whole number of such elements.
  std::optional<DType> dtype;
  /// The shape of a view of the whole buffer. With `dtype`, it must take exactly `size` bytes.
  std::optional<Shape> shape;
  /// Bytes to write at the start of the buffer when it is made.
  std::optional<std::vector<std::byte>> initial_data;
  /// The alignment of the first byte, which must be a power of two.
  std::optional<std::size_t> alignment;

  /// Returns a copy of the descriptor with `location` set.
  [[nodiscard]] BufferDescriptor with_location(MemoryLocation value) const {
    return with(&BufferDescriptor::location, value);
  }
  /// Returns a copy of the descriptor with `dtype` set.
  [[nodiscard]] BufferDescriptor with_dtype(DType value) const {
    return with(&BufferDescriptor::dtype, value);
  }
  /// Returns a copy of the descriptor with `shape` set.
  [[nodiscard]] BufferDescriptor with_shape(Shape value) const {
    return with(&BufferDescriptor::shape, std::move(value));
  }
  /// Returns a copy of the descriptor whose `initial_data` is the bytes of a range of plain values.
  template <std::ranges::contiguous_range Range>
    requires std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>
  [[nodiscard]] BufferDescriptor with_initial_data(const Range& values) const {
    const auto bytes = std::as_bytes(std::span(values));
    return with(&BufferDescriptor::initial_data, std::vector(bytes.begin(), bytes.end()));
  }
  /// Returns a copy of the descriptor with `alignment` set.
  [[nodiscard]] BufferDescriptor with_alignment(std::size_t value) const {
    return with(&BufferDescriptor::alignment, value);
  }
  /// Returns a copy of the descriptor with `zero_init` set.
  [[nodiscard]] BufferDescriptor with_zero_init(bool value = true) const {
    return with(&BufferDescriptor::zero_init, value);
  }

  friend bool operator==(const BufferDescriptor&, const BufferDescriptor&) = default;

 private:
  template <class Field, class Value>
  BufferDescriptor with(Field BufferDescriptor::* field, Value value) const {
    BufferDescriptor changed = *this;
    changed.*field = std::move(value);
    return changed;
  }
};

/// Describes the descriptor as text, without blocking.
[[nodiscard]] std::string to_string(const BufferDescriptor& descriptor);

}  // namespace ferry

#pragma GCC visibility pop
