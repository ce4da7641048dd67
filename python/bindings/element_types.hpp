#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <dlpack/dlpack.h>

#include <ferry/dtype.hpp>

/// How DLPack and the buffer protocol spell each dtype, where they can.
namespace ferry::python {

/// Returns DLPack's type with one lane, or nothing if DLPack lacks the dtype.
[[nodiscard]] std::optional<DLDataType> to_dlpack(DType dtype) noexcept;
/// Returns the dtype for a DLPack type with one lane. `F4` may also have two, as in PyTorch.
[[nodiscard]] std::optional<DType> from_dlpack(DLDataType type) noexcept;

/// Returns the dtype's format string for the buffer protocol, or null if it has none.
[[nodiscard]] const char* to_format(DType dtype) noexcept;
[[nodiscard]] std::optional<DLDataType> format_to_dlpack(std::string_view format,
                                                         std::size_t item_size) noexcept;

}  // namespace ferry::python
