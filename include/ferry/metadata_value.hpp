#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

namespace ferry {

/// A value in a checkpoint's metadata, as the type that the file gives it.
struct MetadataValue {
  template <class... Scalars>
  using OneOrMany = std::variant<Scalars..., std::vector<Scalars>..., std::vector<MetadataValue>>;

  /// One of these, a `std::vector` of one of them, or a vector of lists.
  OneOrMany<std::string, bool, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t,
            std::uint32_t, std::int32_t, std::uint64_t, std::int64_t, float, double>
      value;

  friend bool operator==(const MetadataValue&, const MetadataValue&) = default;
};

/// As `Checkpoint::metadata` has it: a string as it is, and anything else as JSON.
[[nodiscard]] std::string to_string(const MetadataValue& value);

}  // namespace ferry

#pragma GCC visibility pop
