#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <utility>

#pragma GCC visibility push(default)

namespace ferry {

/// Lets a caller cancel long work, such as a load or a save. Pass a `std::stop_token` wherever one
/// of these is expected.
class StopToken {
 public:
  /// Makes a token that never requests a stop.
  StopToken() noexcept = default;

  template <class Token>
    requires(!std::same_as<Token, StopToken>) && requires(const Token& token) {
      { token.stop_requested() } -> std::convertible_to<bool>;
    }
  /// Wraps a `std::stop_token`, or any copyable object with a `stop_requested()` function. Other
  /// types are accepted because Apple's standard library long lacked `std::stop_token`.
  StopToken(Token token)
      : requested_([held = std::move(token)] { return held.stop_requested(); }) {}

  /// Returns whether the work should stop. The library calls this often, from several threads at
  /// once.
  [[nodiscard]] bool stop_requested() const { return requested_ && requested_(); }

 private:
  std::function<bool()> requested_;
};

/// Describes the token as text, without blocking.
[[nodiscard]] std::string to_string(const StopToken& token);

}  // namespace ferry

#pragma GCC visibility pop
