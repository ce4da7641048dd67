#pragma once

#include <string>

#include <cuda.h>

namespace ferry::cuda {

/// Returns text such as "CUDA_ERROR_OUT_OF_MEMORY (2)". The names come from our own table, because
/// the toolkit's stub library and a driver that is shutting down give none.
std::string describe(CUresult result);

/// Whether the result means that the context can never be used again.
bool is_sticky(CUresult result) noexcept;

/// Throws the `Error` that stands for a call's result.
[[noreturn, gnu::cold]] void fail_call(const char* function, CUresult result);

}  // namespace ferry::cuda
