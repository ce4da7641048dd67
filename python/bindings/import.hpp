#pragma once

#include <vector>

#include "arguments.hpp"

namespace ferry::python {

/// A view of any tensor, with no copy. It keeps the tensor's memory alive. If the tensor is another
/// library's and on a GPU, its pending work comes before later work on `stream`; with no stream on
/// that device, this waits for it.
[[nodiscard]] BufferView import_view(const TensorLike& tensor, const Stream* stream);

/// The same, for a tensor that is about to be written.
[[nodiscard]] BufferView import_destination(const TensorLike& tensor, const Stream* stream);

[[nodiscard]] std::vector<BufferView> import_views(const std::vector<TensorLike>& tensors,
                                                   const Stream* stream);

}  // namespace ferry::python
