#pragma once

#include "arguments.hpp"

namespace ferry::python {

/// Copies between two small host tensors of other libraries, if nothing is in the way, and says
/// whether it did. Importing them and submitting an operation would take several microseconds.
[[nodiscard]] bool try_small_copy(const TensorLike& dst, const TensorLike& src);

}  // namespace ferry::python
