#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "backends/metal/api.hpp"
#include "base/error.hpp"

namespace ferry::metal {

/// The result of a command buffer. Read any field but `value` only after awaiting the buffer.
struct Outcome {
  /// The buffer's sequence number, which it signals on the event when it ends.
  std::uint64_t value = 0;
  detail::Failure failure;
  double active = 0;  ///< The seconds that the queue has worked in all, up to this buffer's end.
};

/// Keeps a queue's command buffers in order, and tracks their completion. Metal lets them overlap,
/// so each waits on the queue's shared event for the one before. The GPU's watchdog fails a buffer
/// that waits for about five seconds, so that is the only wait on the GPU, and all others are made
/// on the host.
///
/// Any thread may await. Only the queue makes the other calls, one at a time.
class Progress {
 public:
  explicit Progress(Id device) : event_(mtl::new_shared_event(device)) {}

  /// Orders a new command buffer after the last committed one. Blocks until all buffers before that
  /// last one have stopped. If the last one will not signal the event, blocks until it has stopped
  /// too.
  void begin(Id command_buffer) noexcept;

  /// Ends and commits a command buffer.
  std::shared_ptr<const Outcome> commit(Id command_buffer);

  /// Blocks until the command buffer with that value, and all before it, have stopped.
  void await(std::uint64_t value) noexcept;
  /// Blocks until all committed command buffers have stopped.
  void await_all() noexcept { await(committed_); }

 private:
  struct InFlight;

  std::shared_ptr<const InFlight> oldest_up_to(std::uint64_t value);
  void retire(const InFlight& stopped) noexcept;

  const Ref event_;  // Null where a sandbox refuses shared events.
  std::atomic<std::uint64_t> committed_ = 0;
  bool last_signals_ = false;  // Whether the last committed buffer signals the event.

  std::mutex mutex_;  // Guards everything below.
  std::deque<std::shared_ptr<const InFlight>> in_flight_;
  double ended_ = 0;  // When the queue last stopped working, in seconds.
  double active_ = 0;
};

}  // namespace ferry::metal
