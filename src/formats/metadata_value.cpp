#include <array>
#include <charconv>
#include <cmath>
#include <concepts>

#include <ferry/metadata_value.hpp>

#include "base/text.hpp"

namespace ferry {
namespace {

// NOLINTBEGIN(misc-no-recursion): lists nest no deeper than their parser allows

void append_json(std::string& json, const MetadataValue& value);

void append_json(std::string& json, const std::string& text) { json += detail::json_string(text); }

void append_json(std::string& json, bool flag) { json += flag ? "true" : "false"; }

void append_json(std::string& json, std::integral auto number) { json += std::to_string(number); }

/// JSON has no number for what is not finite, so that becomes a string.
void append_json(std::string& json, std::floating_point auto number) {
  if (std::isnan(number)) {
    json += R"("NaN")";
  } else if (std::isinf(number)) {
    json += number > 0 ? R"("Infinity")" : R"("-Infinity")";
  } else {
    std::array<char, 32> digits{};
    json.append(digits.data(),
                std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
  }
}

template <class T>
void append_json(std::string& json, const std::vector<T>& list) {
  json += '[';
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (i > 0) json += ',';
    append_json(json, static_cast<const T&>(list[i]));
  }
  json += ']';
}

void append_json(std::string& json, const MetadataValue& value) {
  std::visit([&](const auto& held) { append_json(json, held); }, value.value);
}

// NOLINTEND(misc-no-recursion)

}  // namespace

std::string to_string(const MetadataValue& value) {
  if (const auto* text = std::get_if<std::string>(&value.value)) return *text;
  std::string json;
  append_json(json, value);
  return json;
}

}  // namespace ferry
