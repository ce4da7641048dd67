#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/checkpoint.hpp>

/// Chooses and orders tensors by their names.
namespace ferry::cli {

using NameFilter = std::function<bool(const std::string&)>;

/// Returns a filter for the names in which an ECMAScript regular expression finds a match. Throws
/// if the pattern is not valid.
NameFilter parse_name_filter(std::string_view pattern);

/// Returns the tensors whose names pass the filter, or all of them if it is empty.
std::vector<TensorInfo> filtered(std::vector<TensorInfo> tensors, const NameFilter& filter);

/// Sorts by name, with runs of digits compared as numbers: "h.2" comes before "h.10".
void sort_naturally(std::vector<TensorInfo>& tensors);

}  // namespace ferry::cli
