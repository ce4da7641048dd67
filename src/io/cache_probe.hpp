#pragma once

#include <cstddef>
#include <memory>
#include <random>

#include "base/range_map.hpp"
#include "io/local_source.hpp"

namespace ferry::detail {

/// Tests whether parts of a file are in the page cache. Creating and destroying a probe each stall
/// the page faults of every thread, so use one probe for many tests.
class CacheProbe {
 public:
  explicit CacheProbe(const LocalSource& source) noexcept;

  /// Whether direct I/O would read the range `stored` faster: it is on a local disk, and not in the
  /// page cache.
  [[nodiscard]] bool gains_from_direct(Range stored) noexcept;

 private:
  std::shared_ptr<const Descriptor> descriptor_;
  std::shared_ptr<std::byte> pages_;  // Mapped without access, or `mlockall` would read it all in.
  std::minstd_rand random_;
};

}  // namespace ferry::detail
