#pragma once

#include "arguments.hpp"

namespace ferry::python {

/// Copies between two small host tensors of other libraries, unless pending or failed work touches
/// them. Returns whether it did. This saves the several microseconds that importing them and
/// submitting an operation would take.
[[nodiscard]] bool try_small_copy(const TensorLike& dst, const TensorLike& src);

}  // namespace ferry::python
