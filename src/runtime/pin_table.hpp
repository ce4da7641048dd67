#pragma once

#include <memory>
#include <optional>

#include <ferry/backend.hpp>

#include "base/parking.hpp"
#include "base/process.hpp"
#include "base/range_map.hpp"

namespace ferry::detail {

class PinTable;

/// Host memory that a device has pinned in place, or that needed no pinning. The `PinToken` and the
/// transfers that use the memory share this object, and the last owner unpins the memory.
class Pin {
 public:
  Pin(PinTable& table, std::span<std::byte> bytes, bool read_only,
      std::shared_ptr<const void> owner);
  /// Describes memory that its owner has pinned, and will unpin.
  Pin(PinTable& table, std::span<std::byte> bytes, backend::Allocation pinned) noexcept;
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

  [[nodiscard]] bool is_pinned() const noexcept { return allocation_.has_value(); }

  /// Returns the back end's region for the pinned byte at `host`.
  [[nodiscard]] backend::Region region(const std::byte* host) const noexcept;

 private:
  friend class PinTable;

  PinTable& table_;
  const std::span<std::byte> bytes_;
  const bool read_only_ = false;
  const bool is_foreign_ = false;
  const std::shared_ptr<const void> owner_;
  const std::optional<backend::Allocation> allocation_;
};

/// The pins of one device, by address.
class PinTable {
 public:
  explicit PinTable(backend::Backend& backend) noexcept : backend_(backend) {}

  /// Pins `bytes`, or returns the existing pin that covers them.
  std::shared_ptr<const Pin> pin(std::span<std::byte> bytes, bool read_only,
                                 std::shared_ptr<const void> owner);

  /// Returns a pin that covers all of `bytes`, or null. The memory may have been pinned through
  /// this table or by its owner.
  std::shared_ptr<const Pin> find(std::span<std::byte> bytes, bool to_write);

 private:
  friend class Pin;

  std::shared_ptr<const Pin> find_own(std::span<const std::byte> bytes, bool to_write);

  backend::Backend& backend_;
  const ForkStamp fork_stamp_;
  SpinLock lock_;  // Guards `pins_`.
  RangeMap<std::weak_ptr<const Pin>> pins_;
};

}  // namespace ferry::detail
