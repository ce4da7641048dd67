#pragma once

#include <cstddef>
#include <memory>
#include <random>

#include "base/range_map.hpp"
#include "io/local_source.hpp"

namespace ferry::detail {

/// Asks the page cache about a file. Making one and dropping it both hold up the page faults of
/// every thread, so one should serve many questions.
class CacheProbe {
 public:
  explicit CacheProbe(const LocalSource& source) noexcept;

  /// Whether direct I/O would be the faster way to these bytes: they are on a local disk, and not
  /// in the page cache.
  [[nodiscard]] bool gains_from_direct(Range stored) noexcept;

 private:
  std::shared_ptr<const Descriptor> descriptor_;
  std::shared_ptr<std::byte> pages_;  // Unreadable, or `mlockall` would read them all in.
  std::minstd_rand random_;
};

}  // namespace ferry::detail
