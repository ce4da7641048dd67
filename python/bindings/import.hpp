#pragma once

#include <vector>

#include "arguments.hpp"

namespace ferry::python {

/// Views any tensor with no copy, and keeps its memory alive. For another library's tensor on a
/// GPU, later work on `stream` is ordered after that library's pending work. With no stream on that
/// device, this blocks until the pending work has run.
[[nodiscard]] BufferView import_view(const TensorLike& tensor, const Stream* stream);

/// As `import_view`, for a tensor that is about to be written. It tells PyTorch of the write.
[[nodiscard]] BufferView import_destination(const TensorLike& tensor, const Stream* stream);

[[nodiscard]] std::vector<BufferView> import_views(const std::vector<TensorLike>& tensors,
                                                   const Stream* stream);

}  // namespace ferry::python
