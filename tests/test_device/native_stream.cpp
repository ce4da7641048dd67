#include "test_device/native_stream.hpp"

#include <utility>

namespace ferry::testing {

NativeStream::~NativeStream() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void NativeStream::enqueue(std::function<void()> command) {
  const std::lock_guard lock(mutex_);
  commands_.push_back(std::move(command));
  if (!thread_.joinable()) thread_ = std::thread(&NativeStream::work, this);
  changed_.notify_one();
}

NativeStream::Point NativeStream::mark() {
  const auto promise = std::make_shared<std::promise<Reached>>();
  Point point = promise->get_future();
  enqueue([this, promise] {
    promise->set_value({std::chrono::steady_clock::now(), std::exchange(error_, std::nullopt)});
  });
  return point;
}

std::shared_ptr<void> NativeStream::stall() {
  // Destroying a promise makes its future ready, which ends the stall.
  auto promise = std::make_shared<std::promise<void>>();
  enqueue([released = promise->get_future().share()] { released.wait(); });
  return promise;
}

void NativeStream::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return closing_ || !commands_.empty(); });
    if (commands_.empty()) return;
    const std::function<void()> command = std::move(commands_.front());
    commands_.pop_front();
    lock.unlock();
    try {
      command();
    } catch (const Error& error) {
      if (!error_) error_ = error;
    }
    lock.lock();
  }
}

}  // namespace ferry::testing
