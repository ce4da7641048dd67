#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/checkpoint.hpp>

/// Chooses and orders tensors by their names.
namespace ferry::cli {

using NameFilter = std::function<bool(const std::string&)>;

/// Takes the names that an ECMAScript regular expression matches anywhere. Throws if it is not one.
NameFilter parse_name_filter(std::string_view pattern);

/// All of them, if there is no filter.
std::vector<TensorInfo> filtered(std::vector<TensorInfo> tensors, const NameFilter& filter);

/// By name, with runs of digits compared as numbers: "h.2" comes before "h.10".
void sort_naturally(std::vector<TensorInfo>& tensors);

}  // namespace ferry::cli
