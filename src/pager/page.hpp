#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/selection.hpp"
#include "runtime/operation.hpp"
#include "runtime/tracker.hpp"

namespace ferry::detail {

/// One tensor of a pager, which several groups may share. The pager's lock guards every member
/// except `claims`.
struct Page : std::enable_shared_from_this<Page> {
  /// A region of a checkpoint's tensor, and where its bytes start in the page.
  struct Part {
    Selection selection;
    TensorRegion region;
    std::size_t offset = 0;
    std::size_t tiles_offset = 0;  ///< In the host's copy, if it is decoded.
  };
  /// One or more parts, end to end. Either all of them are decoded, or none is.
  struct Stored {
    std::shared_ptr<const Catalog> catalog;
    std::vector<Part> parts;
    ReadMode mode;
  };

  Page(DType its_dtype, Shape its_shape)
      : dtype(its_dtype), shape(std::move(its_shape)), nbytes(byte_size(shape, dtype)) {}

  /// Whether the page is a writable block: neither a checkpoint's tensor nor a user's buffer.
  [[nodiscard]] bool is_block() const noexcept { return !stored && !given; }
  [[nodiscard]] bool is_decoded() const noexcept {
    return stored && stored->parts.front().selection.decodes();
  }
  [[nodiscard]] bool is_only_on_disk() const noexcept { return !host && (stored || spilled); }
  [[nodiscard]] bool has_arrived() const noexcept {
    return memory && (!arrival || (arrival->is_complete() && !arrival->failure()));
  }
  /// Whether a lease or work in flight uses the page's memory, so that evicting it frees nothing
  /// yet.
  [[nodiscard]] bool is_in_use() const noexcept {
    return claims > 0 || (arrival && !arrival->is_complete());
  }
  [[nodiscard]] bool has_failed_to_arrive() const noexcept {
    return arrival && arrival->is_complete() && arrival->failure();
  }

  const DType dtype;
  const Shape shape;
  const std::size_t nbytes;
  /// The size of a host copy, in which a quantised tensor stays encoded.
  std::size_t host_bytes = nbytes;
  std::optional<Stored> stored;
  std::shared_ptr<Storage> given;  ///< The user's host buffer.

  // On the device.
  std::shared_ptr<Storage> memory;
  /// The former `memory`. It can be reused while work in flight keeps it alive.
  std::weak_ptr<Storage> evicted;
  /// The fetch that fills `memory`.
  std::shared_ptr<Operation> arrival;
  std::size_t groups = 0;
  std::size_t admitted_groups = 0;
  std::size_t leases = 0;               ///< The number of leases that are held.
  std::atomic<std::size_t> claims = 0;  ///< Held leases, plus dropped ones with work in flight.
  /// The operations that end dropped leases. Some may be complete.
  std::vector<std::shared_ptr<Operation>> lease_ends;

  // Off the device. A block that is neither on the host nor in the spill file holds zeros.
  std::shared_ptr<Storage> host;
  /// The page's entry in `Backing::on_host_`. Empty while the host copy is being spilled to disk.
  std::optional<std::list<Page*>::iterator> host_place;
  std::optional<std::uint64_t> spill_offset;
  bool spilled = false;
  std::vector<Tracker::Mark> marks;  ///< The bytes that failed work did not write.

  /// Whether the device has the only good copy. This does not hold if the fetch failed.
  bool dirty = false;
  /// Rises with each save, so that a save of older bytes is recognised.
  std::uint64_t version = 0;
  /// The save from the device that is in flight, if any.
  std::shared_ptr<Operation> write_back;
};

}  // namespace ferry::detail
