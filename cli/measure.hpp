#pragma once

#include <cstddef>
#include <functional>

#include <ferry/checkpoint.hpp>

namespace ferry::cli {

/// The seconds that one call takes.
double time_once(const std::function<void()>& work);

/// The median seconds that a call takes, after one call to warm up. Quick work is timed in batches.
double time_median(const std::function<void()>& work);

/// The median seconds that `memcpy` takes for that many bytes, shared evenly among `threads`.
double time_memcpy(std::size_t bytes, std::size_t threads);

/// The most resident memory that this process has had, in bytes.
std::size_t peak_memory();

std::size_t total_bytes(const std::vector<TensorInfo>& tensors);

}  // namespace ferry::cli
