#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <ferry/quantized_rows.hpp>
#include <ferry/strided_copy.hpp>

/// What the host passes to the kernels.
namespace ferry::cuda {

/// Divides numbers below 2^31 by a multiplication, which a GPU does many times faster.
class Divisor {
 public:
  Divisor() = default;
  constexpr explicit Divisor(std::uint32_t value) noexcept
      : value_(value),
        shift_(31 + static_cast<std::uint32_t>(std::bit_width(value - 1))),
        multiplier_(static_cast<std::uint32_t>(((std::uint64_t{1} << shift_) - 1) / value + 1)) {}

  [[nodiscard]] constexpr std::uint32_t value() const noexcept { return value_; }
  [[nodiscard]] constexpr std::uint32_t quotient(std::uint32_t dividend) const noexcept {
    return static_cast<std::uint32_t>(std::uint64_t{dividend} * multiplier_ >> shift_);
  }

 private:
  std::uint32_t value_;
  std::uint32_t shift_;
  std::uint32_t multiplier_;
};

/// An address on each side of a copy.
struct Addresses {
  std::uint64_t dst;
  std::uint64_t src;

  [[nodiscard]] constexpr Addresses operator+(backend::Row by) const noexcept {
    return {dst + static_cast<std::uint64_t>(by.dst_offset),
            src + static_cast<std::uint64_t>(by.src_offset)};
  }
};

/// Maps each thread of one launch to the addresses of its item. An item is a few adjacent elements
/// that are aligned as a whole.
///
/// Up to `most_rows` row offsets are passed in the kernel's parameters, which needs no allocation.
/// Any number can be read from a table in memory instead.
struct ThreadMap {
  static constexpr std::size_t most_items = (std::size_t{1} << 31U) - 1;
  static constexpr std::size_t most_steps = 8;
  static constexpr std::size_t most_rows = 232;

  struct Step {
    Divisor extent;
    backend::Row stride;
  };

  Addresses origin;
  std::uint64_t row_table;  ///< The address of the rows, or 0 if they are in `rows`.
  std::uint32_t items;
  std::uint32_t rank;
  std::array<Step, most_steps> steps;  ///< The innermost first.
  std::array<backend::Row, most_rows> rows;

  /// Returns an item's addresses. `memory.reading<T>(address)` must return a pointer, which is used
  /// to read the table of rows.
  template <class Memory>
  [[nodiscard]] constexpr Addresses locate(Memory& memory, std::uint32_t item) const {
    Addresses at = origin;
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      const auto& [extent, stride] = steps[axis];
      const std::uint32_t outer = extent.quotient(item);
      const std::int64_t index = item - outer * extent.value();
      at = at + backend::Row{index * stride.dst_offset, index * stride.src_offset};
      item = outer;
    }
    if (row_table == 0) return at + rows[item];
    return at + *memory.template reading<backend::Row>(row_table + item * sizeof(backend::Row));
  }
};

/// The most bytes that a thread loads or stores at once.
inline constexpr std::size_t widest_access = 16;

struct MoveItem {
  std::uint32_t size;  ///< A power of two, up to `widest_access`.
};

struct FillItem {
  std::uint64_t size;                    ///< As `MoveItem::size`.
  std::array<std::uint64_t, 2> pattern;  ///< Its first `size` bytes are written.
};

struct CastItem {
  static constexpr std::size_t most_lanes = 4;

  DType dst;
  DType src;
  bool single;  ///< Whether the item is one element, and not `most_lanes`.
};

struct DecodeItem {
  std::uint64_t src;
  backend::QuantizedRows rows;
  Divisor columns;
  Divisor block_rows;
  Divisor block_columns;
  DType dst;
};

static_assert(sizeof(ThreadMap) + sizeof(DecodeItem) <= 4096,
              "older drivers take no more parameters");

}  // namespace ferry::cuda
