#pragma once

#include <cstddef>
#include <mutex>

#include <ferry/load_options.hpp>

#include "base/error.hpp"

namespace ferry::detail {

/// Reports progress and heeds a stop token, for work that several threads do in chunks.
class ProgressTracker {
 public:
  ProgressTracker(const ProgressCallback& progress, const StopToken& stop,
                  std::size_t total) noexcept
      : progress_(progress), stop_(stop), total_(total) {}

  /// Before each chunk. Throws `Cancelled`, or what the callback threw earlier.
  void check();
  /// After each chunk. Throws `TaskFailed` if the callback throws.
  void advance(std::size_t bytes);

 private:
  const ProgressCallback& progress_;
  const StopToken& stop_;
  const std::size_t total_;

  std::mutex mutex_;  // Guards the two below, and calls of the callback.
  std::size_t done_ = 0;
  Failure failure_;
};

}  // namespace ferry::detail
