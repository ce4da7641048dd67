#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"
#include "base/range_map.hpp"

namespace ferry::cuda {

/// Tracks the user's memory that is pinned in place. The driver pins a page once for the whole
/// process, so all devices share one table, and the last user of a range unregisters it.
class Registrations {
 public:
  /// Pins the bytes. Returns nothing if they cannot be pinned, as when only some of their pages
  /// already are, or when bytes to be written are already pinned read-only. Throws `OutOfMemory` at
  /// the system's limit.
  std::optional<backend::Allocation> pin(const Context& context, std::span<std::byte> bytes,
                                         bool read_only);
  void unpin(const Context& context, const std::byte* bytes) noexcept;

  /// Describes the bytes if other code has pinned them for the device. Memory that this table has
  /// pinned does not count, because it may be unpinned at any moment.
  std::optional<backend::Allocation> find_foreign(const Context& context,
                                                  std::span<std::byte> bytes, bool to_write);

 private:
  enum class Hold : std::uint8_t {
    None,              // Not pinned yet, or not any more.
    Borrowed,          // Someone else pinned it, and will unpin it.
    BorrowedReadOnly,  // The same, and the device may not write it.
    Writable,
    ReadOnly,
  };

  struct Entry {
    [[nodiscard]] bool is_borrowed() const noexcept {
      return hold == Hold::Borrowed || hold == Hold::BorrowedReadOnly;
    }
    [[nodiscard]] bool is_writable() const noexcept {
      return hold == Hold::Borrowed || hold == Hold::Writable;
    }

    std::span<std::byte> bytes;
    Hold hold = Hold::None;
    std::size_t users = 1;
  };

  static Hold register_with_driver(const Context& context, std::span<std::byte> bytes,
                                   bool read_only);
  bool acquire(const Context& context, std::span<std::byte> bytes, bool read_only);
  std::shared_ptr<Entry> first_in(detail::Range pages) const;

  /// Guards the entries. An entry is added before its pages are registered and removed after they
  /// are unregistered, so the driver is never called under the lock.
  std::mutex mutex_;
  detail::RangeMap<std::shared_ptr<Entry>> entries_;  // Keyed by the address range of their pages.
  std::uint64_t removals_ = 0;
};

}  // namespace ferry::cuda
