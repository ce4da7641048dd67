#pragma once

#include <ferry/checkpoint.hpp>

/// Warnings about the casts that `--dtype` and `--dequantize` make in a load.
namespace ferry::cli {

/// Warns if 8-bit floats that have scales would be cast without them.
void warn_of_unscaled_weights(const Checkpoint& checkpoint, const LoadOptions& options);

/// Warns about each loaded tensor that had values too large for its new dtype.
void warn_of_overflows(const Checkpoint& checkpoint, const NamedViews& loaded,
                       const LoadOptions& options);

}  // namespace ferry::cli
