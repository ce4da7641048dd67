#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include <ferry/error.hpp>

namespace ferry::testing {

/// The test device's stream. Commands run later, in order, on a thread that the first command
/// starts.
class NativeStream {
 public:
  struct Reached {
    std::chrono::steady_clock::time_point time;
    std::optional<Error> error;  ///< The first error since the previous point.
  };
  using Point = std::shared_future<Reached>;

  NativeStream() = default;
  NativeStream(const NativeStream&) = delete;
  NativeStream& operator=(const NativeStream&) = delete;
  /// Runs the remaining commands.
  ~NativeStream();

  void enqueue(std::function<void()> command);
  Point mark();

  /// Holds up later commands until the result is dropped.
  std::shared_ptr<void> stall();

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> commands_;
  bool closing_ = false;
  std::thread thread_;
  std::optional<Error> error_;  // Only the stream's thread uses this.
};

}  // namespace ferry::testing
