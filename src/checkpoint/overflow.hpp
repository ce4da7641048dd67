#pragma once

#include <string>

#include <ferry/checkpoint.hpp>

/// These functions find the values that overflowed in a cast between floating types. Callers have
/// the result in memory but not the source, so they test the result first, and read the source
/// again only if that looks suspect.
namespace ferry::detail {

/// Whether a cast from `from` can overflow, and `result` has a value that an overflow would give:
/// the largest of its dtype, an infinity or a NaN. `result` is contiguous, on any device.
bool may_have_overflowed(DType from, const BufferView& result);

/// Reads `tensor` again, and returns a warning that counts its values that are too large for `to`.
/// Empty if there are none.
std::string describe_overflow(const Checkpoint& checkpoint, const TensorInfo& tensor, DType to,
                              bool dequantize, const StopToken& stop);

}  // namespace ferry::detail
