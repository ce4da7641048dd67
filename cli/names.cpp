#include "names.hpp"

#include <algorithm>
#include <regex>
#include <stdexcept>
#include <tuple>

namespace ferry::cli {
namespace {

/// The longest name or pattern for `--only`. `std::regex` recurses for each character, so a longer
/// one could overflow the stack.
constexpr std::size_t longest_matched = 4096;

/// Removes a run of digits, or else one character, from the front of `name`, and returns its sort
/// key.
auto take_token(std::string_view& name) {
  const std::size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  const auto first = static_cast<unsigned char>(digits > 0 ? '0' : name.front());
  std::string_view number = name.substr(0, digits);
  number.remove_prefix(std::min(number.find_first_not_of('0'), digits));
  name.remove_prefix(std::max<std::size_t>(digits, 1));
  return std::tuple(first, number.size(), number);
}

bool comes_before(std::string_view a, std::string_view b) {
  while (!a.empty() && !b.empty()) {
    const auto token_a = take_token(a);
    const auto token_b = take_token(b);
    if (token_a != token_b) return token_a < token_b;
  }
  return !b.empty();
}

}  // namespace

NameFilter parse_name_filter(std::string_view pattern) {
  const auto check_length = [](const char* what, std::string_view text) {
    if (text.size() <= longest_matched) return;
    throw std::runtime_error(std::string(what) + " is longer than the limit of " +
                             std::to_string(longest_matched) + " bytes for --only");
  };
  check_length("the pattern", pattern);
  try {
    return [check_length,
            expression = std::regex(pattern.begin(), pattern.end())](const std::string& name) {
      check_length("a tensor's name", name);
      return std::regex_search(name, expression);
    };
  } catch (const std::regex_error& error) {
    throw std::runtime_error(std::string(pattern) + " is no regular expression: " + error.what());
  }
}

std::vector<TensorInfo> filtered(std::vector<TensorInfo> tensors, const NameFilter& filter) {
  if (filter) std::erase_if(tensors, [&](const TensorInfo& each) { return !filter(each.name); });
  return tensors;
}

void sort_naturally(std::vector<TensorInfo>& tensors) {
  std::ranges::sort(tensors, comes_before, &TensorInfo::name);
}

}  // namespace ferry::cli
