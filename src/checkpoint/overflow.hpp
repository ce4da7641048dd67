#pragma once

#include <string>

#include <ferry/checkpoint.hpp>

/// Finds the values that a cast between floating types could not hold. The result of the cast is at
/// hand and the source is not, so the result is looked at first.
namespace ferry::detail {

/// Whether a cast from `from` can overflow, and `result` has a value that an overflow would give:
/// the largest of its dtype, an infinity or a NaN. `result` is contiguous, on any device.
bool may_have_overflowed(DType from, const BufferView& result);

/// Reads a tensor again, and says how many of its values are too large for `to`. Empty if none is.
std::string describe_overflow(const Checkpoint& checkpoint, const TensorInfo& tensor, DType to,
                              bool dequantize, const StopToken& stop);

}  // namespace ferry::detail
