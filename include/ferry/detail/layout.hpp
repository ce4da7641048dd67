#pragma once

#include <cstdint>

#include <ferry/detail/small_vector.hpp>
#include <ferry/shape.hpp>

#pragma GCC visibility push(default)

namespace ferry::detail {

using Strides = SmallVector<std::int64_t, 4>;

/// Where each element of a tensor lies. All positions count elements.
struct Layout {
  Shape shape;
  Strides strides;
  std::int64_t origin = 0;  ///< The position of the element whose indices are all zero.
};

}  // namespace ferry::detail

#pragma GCC visibility pop
