#pragma once

#include <functional>
#include <optional>
#include <string>

#include <ferry/named_views.hpp>

#include "arguments.hpp"

namespace ferry::python {

/// Imports a tensor, and gives its name in any error.
[[nodiscard]] BufferView import_named(const std::string& name, nb::handle tensor,
                                      const Stream* stream, bool writes = false);

using ImportNamed = std::function<BufferView(const std::string& name, nb::handle tensor)>;

/// Imports a mapping of tensors. The names of nested mappings are joined with dots.
[[nodiscard]] NamedViews import_mapping(nb::handle tensors, const Stream* stream);
[[nodiscard]] NamedViews import_mapping(nb::handle tensors, const ImportNamed& import_one);

/// Returns the given stream, or else a private one on the device that the views need.
[[nodiscard]] Placement placement_for(const NamedViews& views, const std::optional<Stream>& stream);

}  // namespace ferry::python
