#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nanobind/stl/map.h>

#include <ferry/load_options.hpp>

#include "arguments.hpp"

namespace ferry::python {

using Slices = std::map<std::string, Like<TensorRegion>, std::less<>>;
using Progress = std::optional<nb::typed<nb::callable, nb::object(std::size_t, std::size_t)>>;

[[nodiscard]] inline ProgressCallback callback_for(const Progress& progress) {
  return progress ? ProgressCallback(Callback(*progress)) : nullptr;
}

/// Builds the options that select what is read, from the keyword arguments of the same names.
[[nodiscard]] inline LoadOptions load_options(const std::optional<Like<DType>>& dtype,
                                              const std::optional<Slices>& slices, ReadMode read,
                                              bool dequantize) {
  LoadOptions options{.dtype = get(dtype), .read = read, .dequantize = dequantize};
  if (!slices) return options;
  for (const auto& [name, region] : *slices) options.regions.emplace(name, region.get());
  return options;
}

}  // namespace ferry::python
