#pragma once

#include <memory>
#include <string>

#include <ferry/buffer_view.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/device.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// Keeps host memory pinned, so that a device can transfer it directly. The token may be destroyed
/// at any moment: the memory stays pinned until the transfers that use it are complete.
class [[nodiscard]] PinToken {
 public:
  /// Returns whether the memory was pinned, which is false if the device had no need to pin it, or
  /// could not.
  [[nodiscard]] bool is_pinned() const;

 private:
  friend struct detail::Internal;
  explicit PinToken(std::shared_ptr<const detail::Pin> pin) noexcept : pin_(std::move(pin)) {}

  std::shared_ptr<const detail::Pin> pin_;
};

/// Pins the caller's host memory, so that `device` can copy to and from it with no staging. Throws
/// `UsageViolation` unless the memory is host-visible, `InvalidArgument` for a view of a `Lease`,
/// and `OutOfMemory` if the system refuses to pin it.
PinToken pin(const BufferView& view, const Device& device);

/// Describes the token as text, without blocking.
[[nodiscard]] std::string to_string(const PinToken& token);

}  // namespace ferry

#pragma GCC visibility pop
