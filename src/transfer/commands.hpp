#pragma once

#include <memory>
#include <utility>

#include <ferry/backend.hpp>
#include <ferry/detail/small_vector.hpp>

#include "transfer/route.hpp"

/// For work that a host thread drives from start to end, on one or more devices.
namespace ferry::detail {

/// One queue for each device that the work needs.
class Queues {
 public:
  /// All leased, for work that runs beside its stream's own queue.
  Queues() = default;
  /// The stream's own queue for its device, and leased ones for the others.
  explicit Queues(const Timeline& timeline);

  backend::Queue& on(OpenDevice& device);

 private:
  SmallVector<std::pair<OpenDevice*, std::shared_ptr<backend::Queue>>, 1> queues_;
};

/// A move that has been issued, and may still be running. The destructor waits for it, so that the
/// memory cannot be let go too early, whatever is thrown.
class Commands {
 public:
  Commands() = default;
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;
  ~Commands();

  /// Waits for the last move, and issues another.
  void issue(const Move& move, const Route& route, Queues& queues);
  /// The same, with further commands behind it on its queue.
  void issue(const Move& move, const Route& route, Queues& queues,
             FunctionRef<void(backend::Queue&)> then);

  /// Blocks until the last move has run, and throws if it failed.
  void wait();

 private:
  Route route_{};  // It holds memory that the commands use.
  std::shared_ptr<backend::Marker> marker_;
};

/// Issues a move and waits for it.
void run(const Move& move, const Route& route, Queues& queues);

}  // namespace ferry::detail
