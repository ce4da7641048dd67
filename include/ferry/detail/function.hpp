#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace ferry::detail {

/// Owns any callable, move-only ones included, and discards its result. Small ones are stored in
/// place.
template <class... Args>
class Function {
 public:
  Function() noexcept = default;

  template <class F>
    requires(!std::same_as<F, Function>) && std::invocable<F&, Args...>
  Function(F function) {
    // A null pointer or an empty `std::function` gives an empty `Function`.
    if constexpr (std::is_pointer_v<F> || requires { function.target_type(); }) {
      if (!function) return;
    }
    if constexpr (sizeof(F) <= sizeof(Space) && alignof(F) <= alignof(void*) &&
                  std::is_nothrow_move_constructible_v<F>) {
      hold(std::move(function));
    } else {
      hold([boxed = std::make_unique<F>(std::move(function))](Args... args) {
        static_cast<void>(std::invoke(*boxed, std::forward<Args>(args)...));
      });
    }
  }

  Function(Function&& other) noexcept { take(other); }
  Function& operator=(Function&& other) noexcept {
    if (this != &other) {
      reset();
      take(other);
    }
    return *this;
  }
  ~Function() { reset(); }

  explicit operator bool() const noexcept { return call_ != nullptr; }
  void operator()(Args... args) { call_(space_.data(), std::forward<Args>(args)...); }

  void reset() noexcept {
    if (std::exchange(call_, nullptr)) relocate_(space_.data(), nullptr);
  }

 private:
  using Space = std::array<std::byte, 4 * sizeof(void*)>;

  template <class F>
  void hold(F function) noexcept {
    ::new (space_.data()) F(std::move(function));
    call_ = [](void* space, Args... args) {
      static_cast<void>(
          std::invoke(*std::launder(static_cast<F*>(space)), std::forward<Args>(args)...));
    };
    relocate_ = [](void* from, void* to) noexcept {
      F* held = std::launder(static_cast<F*>(from));
      if (to) ::new (to) F(std::move(*held));
      std::destroy_at(held);
    };
  }

  void take(Function& other) noexcept {
    call_ = std::exchange(other.call_, nullptr);
    relocate_ = other.relocate_;
    if (call_) relocate_(other.space_.data(), space_.data());
  }

  alignas(void*) Space space_{};
  void (*call_)(void*, Args...) = nullptr;
  void (*relocate_)(void* from, void* to) noexcept = nullptr;
};

}  // namespace ferry::detail

#pragma GCC visibility pop
