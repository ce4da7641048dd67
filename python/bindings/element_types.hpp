#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <dlpack/dlpack.h>

#include <ferry/dtype.hpp>

/// How DLPack and the buffer protocol spell each dtype, where they can.
namespace ferry::python {

/// It has one lane.
[[nodiscard]] std::optional<DLDataType> to_dlpack(DType dtype) noexcept;
/// `F4` may also have two lanes, as in PyTorch.
[[nodiscard]] std::optional<DType> from_dlpack(DLDataType type) noexcept;

/// A format of the `struct` module. Null if there is none.
[[nodiscard]] const char* to_format(DType dtype) noexcept;
[[nodiscard]] std::optional<DLDataType> format_to_dlpack(std::string_view format,
                                                         std::size_t item_size) noexcept;

}  // namespace ferry::python
