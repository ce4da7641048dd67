#pragma once

#include <memory>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"
#include "backends/cuda/kernels.hpp"

namespace ferry::cuda {

/// Makes a queue on a new stream, which does not synchronise with the default stream.
std::unique_ptr<backend::Queue> make_queue(const Context& context, const Kernels& kernels);

/// Makes a queue on the user's stream. Throws if that stream belongs to another context, is the
/// per-thread default stream, or is being captured.
std::unique_ptr<backend::Queue> borrow_queue(const Context& context, const Kernels& kernels,
                                             CUstream stream);

}  // namespace ferry::cuda
