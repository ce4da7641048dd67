#pragma once

#include <memory>
#include <utility>

#include <ferry/backend.hpp>
#include <ferry/detail/small_vector.hpp>

#include "transfer/route.hpp"

/// Helpers for work that a host thread drives from start to end, on one or more devices.
namespace ferry::detail {

/// One queue for each device that the work needs.
class Queues {
 public:
  /// Leases every queue, for work that runs independently of its stream's queue.
  Queues() = default;
  /// Uses the stream's queue for the stream's device, and leases queues for other devices.
  explicit Queues(const Timeline& timeline);

  backend::Queue& on(OpenDevice& device);

 private:
  SmallVector<std::pair<OpenDevice*, std::shared_ptr<backend::Queue>>, 1> queues_;
};

/// A move that has been issued, and may still be running. The destructor waits for the move, so
/// that an exception cannot release its memory too early.
class Commands {
 public:
  Commands() = default;
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands();

  /// Waits for the previous move, and then issues `move`.
  void issue(const Move& move, const Route& route, Queues& queues);
  /// Also calls `then` to add further commands to the same queue.
  void issue(const Move& move, const Route& route, Queues& queues,
             FunctionRef<void(backend::Queue&)> then);

  /// Blocks until the last move has run, and throws if it failed.
  void wait();

 private:
  Route route_{};  // Keeps alive the pin and the row table that the commands use.
  std::shared_ptr<backend::Marker> marker_;
};

/// Issues a move and waits for it.
void run(const Move& move, const Route& route, Queues& queues);

}  // namespace ferry::detail
