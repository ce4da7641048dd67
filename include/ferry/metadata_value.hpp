#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

namespace ferry {

/// One value in a checkpoint's metadata, with the type that the file gives it.
struct MetadataValue {
  /// A variant of each of `Scalars`, a vector of each, and a vector of nested values.
  template <class... Scalars>
  using OneOrMany = std::variant<Scalars..., std::vector<Scalars>..., std::vector<MetadataValue>>;

  /// The value: a string, a boolean or a number, a `std::vector` of one such type, or a vector of
  /// lists.
  OneOrMany<std::string, bool, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t,
            std::uint32_t, std::int32_t, std::uint64_t, std::int64_t, float, double>
      value;

  friend bool operator==(const MetadataValue&, const MetadataValue&) = default;
};

/// Returns the value as `Checkpoint::metadata` gives it: a string unchanged, and anything else as
/// JSON.
[[nodiscard]] std::string to_string(const MetadataValue& value);

}  // namespace ferry

#pragma GCC visibility pop
