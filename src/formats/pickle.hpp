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

/// What a pickle says to make. Nothing is imported or called: a call is only written down.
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
  std::int64_t number = 0;  ///< A float's bits.
  std::string text = {};    ///< For a global, "module.name".
  /// A dict has keys and values by turns. A call has its global, the tuple of its arguments, and
  /// then any keys and values that were set in its result. They may form cycles.
  std::vector<const Pickled*> items = {};
};

/// The objects of one pickle, of protocol 2 to 5.
class Pickle {
 public:
  /// Reads up to its end. Throws `BadFormat` for a global that is not `known`, and for an operation
  /// that plain data has no need of.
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
