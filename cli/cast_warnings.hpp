#pragma once

#include <ferry/checkpoint.hpp>

/// What a user should know of the casts that `--dtype` and `--dequantize` make in a load.
namespace ferry::cli {

/// If 8-bit floats that have scales are cast without them.
void warn_of_unscaled_weights(const Checkpoint& checkpoint, const LoadOptions& options);

/// For each of these tensors that had values too large for its new dtype.
void warn_of_overflows(const Checkpoint& checkpoint, const NamedViews& loaded,
                       const LoadOptions& options);

}  // namespace ferry::cli
