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

/// One tensor of a pager, which several groups may share. The pager's lock guards all but `claims`.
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

  /// One that is neither stored nor given is a writable block.
  [[nodiscard]] bool is_block() const noexcept { return !stored && !given; }
  [[nodiscard]] bool is_decoded() const noexcept {
    return stored && stored->parts.front().selection.decodes();
  }
  [[nodiscard]] bool is_only_on_disk() const noexcept { return !host && (stored || spilled); }
  [[nodiscard]] bool has_arrived() const noexcept {
    return memory && (!arrival || (arrival->is_complete() && !arrival->failure()));
  }
  /// Whether work in flight keeps its memory, so that evicting it frees nothing yet.
  [[nodiscard]] bool is_in_use() const noexcept {
    return claims > 0 || (arrival && !arrival->is_complete());
  }
  [[nodiscard]] bool has_failed_to_arrive() const noexcept {
    return arrival && arrival->is_complete() && arrival->failure();
  }

  const DType dtype;
  const Shape shape;
  const std::size_t nbytes;
  std::size_t host_bytes = nbytes;  ///< Of a copy on the host, where a quantised one stays encoded.
  std::optional<Stored> stored;
  std::shared_ptr<Storage> given;  ///< The user's host buffer.

  // On the device.
  std::shared_ptr<Storage> memory;
  std::weak_ptr<Storage> evicted;  ///< Still good, for as long as work in flight keeps it alive.
  std::shared_ptr<Operation> arrival;
  std::size_t groups = 0;
  std::size_t admitted_groups = 0;
  std::size_t leases = 0;               ///< That are held.
  std::atomic<std::size_t> claims = 0;  ///< Those, and dropped ones whose work is still in flight.
  /// The ends of dropped leases, some of which may be complete.
  std::vector<std::shared_ptr<Operation>> lease_ends;

  // Off the device. A block that is in neither place holds zeros.
  std::shared_ptr<Storage> host;
  std::optional<std::list<Page*>::iterator> host_place;  ///< Unless it is on its way to the disk.
  std::optional<std::uint64_t> spill_offset;
  bool spilled = false;
  std::vector<Tracker::Mark> marks;  ///< The bytes that failed work did not write.

  /// Whether the device has the only good copy, unless it failed to arrive there.
  bool dirty = false;
  std::uint64_t version = 0;  ///< Tells a save of its bytes from one of older bytes.
  std::shared_ptr<Operation> write_back;
};

}  // namespace ferry::detail
