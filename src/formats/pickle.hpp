#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.hpp"
#include "formats/header_reader.hpp"

namespace ferry::detail {

inline constexpr std::size_t most_pickled_objects = 4'000'000;

/// An object that a pickle describes. Nothing is imported or run: a call is only recorded.
struct Pickled {
  enum class Kind : std::uint8_t {
    None,
    Bool,
    Integer,
    Float,
    Text,
    Opaque,  ///< Bytes, a set, or an integer of over 64 bits.
    Tuple,
    List,
    Dict,
    Global,
    Call,
    PersistentId,
  };

  Kind kind;
  std::int64_t number = 0;  ///< A bool, an integer, or the bits of a float.
  std::string text = {};    ///< A string, or "module.name" for a global.
  /// For a dict, keys and values alternate. For a call: the global, the tuple of arguments, and
  /// then any keys and values that were set in the result. Items may form cycles.
  std::vector<const Pickled*> items = {};
};

/// The objects of one pickle, of protocol 2 to 5.
class Pickle {
 public:
  /// Reads one pickle from `reader`. Throws `BadFormat` for a global that `known` rejects, and for
  /// an opcode that plain data does not need.
  Pickle(HeaderReader& reader, FunctionRef<bool(std::string_view global)> known);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  [[nodiscard]] const Pickled& root() const noexcept { return *root_; }
  [[nodiscard]] const std::deque<Pickled>& objects() const noexcept { return objects_; }

 private:
  std::deque<Pickled> objects_;
  const Pickled* root_;
};

}  // namespace ferry::detail
