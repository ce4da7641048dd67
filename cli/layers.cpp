#include "layers.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>

namespace ferry::cli {
namespace {

/// A layer's sort key: the text before its number, the number's length, and its digits.
using Key = std::tuple<std::string_view, std::size_t, std::string_view>;

Key key_of(std::string_view name) {
  for (std::size_t start = 0; start < name.size();) {
    const std::size_t end = std::min(name.find_first_of("./", start), name.size());
    const std::string_view part = name.substr(start, end - start);
    // The number may also end a word, as in "layer_3" or "block3".
    const std::size_t digits = part.size() - (part.find_last_not_of("0123456789") + 1);
    if (digits > 0)
      return {name.substr(0, end - digits), digits, part.substr(part.size() - digits)};
    start = end + 1;
  }
  return {name.substr(0, name.rfind('.')), 0, ""};
}

}  // namespace

std::vector<Layer> layers_of(const std::vector<TensorInfo>& tensors) {
  std::map<Key, Layer> by_key;
  for (const TensorInfo& tensor : tensors) {
    Layer& layer = by_key[key_of(tensor.name)];
    layer.tensors.push_back(tensor.name);
    layer.nbytes += tensor.nbytes;
  }
  std::vector<Layer> layers;
  layers.reserve(by_key.size());
  for (auto& [key, layer] : by_key) {
    const auto& [prefix, digits, number] = key;
    layer.name = std::string(prefix).append(number);
    layers.push_back(std::move(layer));
  }
  return layers;
}

}  // namespace ferry::cli
