#include "formats/shard_name.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ferry::detail {
namespace {

constexpr std::string_view separator = "-of-";

std::string five_digits(std::size_t number) {
  const std::string digits = std::to_string(number);
  return std::string(5 - std::min<std::size_t>(5, digits.size()), '0') + digits;
}

}  // namespace

std::optional<ShardName> ShardName::parse(std::string_view name) {
  const std::size_t of = name.rfind(separator);
  if (of == std::string_view::npos) return std::nullopt;
  const std::string_view head = name.substr(0, of);
  const std::string_view tail = name.substr(of + separator.size());
  const std::size_t dash = head.rfind('-');
  if (dash == std::string_view::npos) return std::nullopt;
  const std::size_t dot = std::min(tail.find('.'), tail.size());

  const auto number = whole_number(head.substr(dash + 1));
  const auto count = whole_number(tail.substr(0, dot));
  if (!number || !count) return std::nullopt;
  return ShardName{std::string(head.substr(0, dash)), *number, *count,
                   std::string(tail.substr(dot))};
}

std::string ShardName::text() const {
  return stem + '-' + five_digits(number) + std::string(separator) + five_digits(count) + extension;
}

}  // namespace ferry::detail
