#pragma once

#include <cstdint>

#include <ferry/buffer_usage.hpp>

namespace ferry::python {

/// `BufferUsage` as an enumeration, because nanobind can bind only an enumeration as an
/// `enum.Flag`.
enum class Usage : std::uint32_t {};  // NOLINT(performance-enum-size): it holds any flags

constexpr Usage to_enum(BufferUsage usage) noexcept { return Usage{usage.bits()}; }

constexpr BufferUsage from_enum(Usage usage) noexcept {
  return BufferUsage(static_cast<std::uint32_t>(usage));
}

}  // namespace ferry::python
