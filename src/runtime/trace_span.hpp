#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/trace.hpp"

namespace ferry::detail {

class OpenDevice;

/// One operation's slice in the trace. The slice starts when the operation's dependencies are
/// complete and ends when its work is done, so the slices of one stream never overlap.
class TraceSpan {
 public:
  /// `stream` is 0 for an operation that is on no stream.
  TraceSpan(const OpenDevice* device, std::uint64_t stream);

  /// Records that the operation has to wait for `earlier`.
  void follow(const std::shared_ptr<TraceSpan>& earlier) noexcept;

  void begin() noexcept { begin_ = Clock::now(); }
  /// Writes the slice. `describe` adds its arguments and returns its name.
  void end(FunctionRef<const char*(trace::Arguments&)> describe, const Failure& failure) noexcept;

  /// Records that this thread was blocked on the operation from `since` until now.
  void record_host_wait(Clock::time_point since) const noexcept;

 private:
  void record_wait();

  const trace::Track track_;
  const std::string label_;  // Unique within the process.
  const Clock::time_point submitted_ = Clock::now();
  Clock::time_point begin_;
  Clock::time_point end_;
  std::shared_ptr<TraceSpan> previous_;  // The operation before this one on its stream.
  std::vector<std::shared_ptr<TraceSpan>> awaited_;
};

}  // namespace ferry::detail
