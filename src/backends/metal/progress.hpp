#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "backends/metal/api.hpp"
#include "base/error.hpp"

namespace ferry::metal {

/// What became of a command buffer. All but `value` is read only after it has been awaited.
struct Outcome {
  std::uint64_t value = 0;  ///< Its number on its queue, which the event reaches when it ends.
  detail::Failure failure;
  double active = 0;  ///< For how many seconds its queue has worked in all.
};

/// How far a queue has come. Metal lets the command buffers of a queue overlap, so each waits on
/// the queue's shared event for the one before. But the GPU's watchdog fails one that waits for
/// about five seconds, so that is the only wait on the GPU, and the rest is done on the host.
///
/// Any thread may await. The other calls are the queue's, one at a time.
class Progress {
 public:
  explicit Progress(Id device) : event_(mtl::new_shared_event(device)) {}

  /// Starts a command buffer after the last one. Blocks until all before that one have stopped, and
  /// until it has too if there is no event.
  void begin(Id command_buffer) noexcept;

  /// Ends and commits a command buffer.
  std::shared_ptr<const Outcome> commit(Id command_buffer);

  /// Blocks until the command buffer with that value, and all before it, have stopped.
  void await(std::uint64_t value) noexcept;
  /// The same, for all that have been committed.
  void await_all() noexcept { await(committed_); }

 private:
  struct InFlight;

  std::shared_ptr<const InFlight> oldest_up_to(std::uint64_t value);
  void retire(const InFlight& stopped) noexcept;

  const Ref event_;  // Null where a sandbox refuses shared events.
  std::atomic<std::uint64_t> committed_ = 0;
  bool last_signals_ = false;  // Whether the GPU advances the event after the last one.

  std::mutex mutex_;  // Guards everything below.
  std::deque<std::shared_ptr<const InFlight>> in_flight_;
  double ended_ = 0;  // When the queue last stopped working, in seconds.
  double active_ = 0;
};

}  // namespace ferry::metal
