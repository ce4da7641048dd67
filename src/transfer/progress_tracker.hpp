#pragma once

#include <cstddef>
#include <mutex>

#include <ferry/load_options.hpp>

#include "base/error.hpp"

namespace ferry::detail {

/// Reports progress and checks a stop token, for work that several threads do in chunks.
class ProgressTracker {
 public:
  ProgressTracker(const ProgressCallback& progress, const StopToken& stop,
                  std::size_t total) noexcept
      : progress_(progress), stop_(stop), total_(total) {}

  /// Call before each chunk. Throws `Cancelled` after a stop request, or the error of an earlier
  /// `advance`.
  void check();
  /// Call after each chunk. Throws `TaskFailed` if the callback throws, or has thrown before.
  void advance(std::size_t bytes);

 private:
  const ProgressCallback& progress_;
  const StopToken& stop_;
  const std::size_t total_;

  std::mutex mutex_;  // Guards `done_`, `failure_` and calls of the callback.
  std::size_t done_ = 0;
  Failure failure_;
};

}  // namespace ferry::detail
