#include "backends/metal/queue.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "backends/metal/encoder.hpp"
#include "backends/metal/progress.hpp"
#include "base/checked.hpp"

namespace ferry::metal {
namespace {

using backend::Region;
using detail::fail;
using Outcomes = std::vector<std::shared_ptr<const Outcome>>;

/// The size of the buffer through which pageable memory is copied. That happens only after staging
/// memory was refused, so the buffer is small.
constexpr std::size_t largest_bounce = 256 * detail::KiB;

class Marker final : public backend::Marker {
 public:
  Marker(std::shared_ptr<Progress> progress, std::shared_ptr<const Outcome> last, Outcomes covered)
      : progress_(std::move(progress)), last_(std::move(last)), covered_(std::move(covered)) {}

  void wait() override {
    progress_->await(last_->value);
    for (const auto& outcome : covered_) detail::throw_if(outcome->failure);
  }
  std::chrono::duration<double> since(const backend::Marker& start) const override {
    const Outcome& before = *static_cast<const Marker&>(start).last_;
    return std::chrono::duration<double>(last_->active - before.active);
  }

 private:
  const std::shared_ptr<Progress> progress_;
  const std::shared_ptr<const Outcome> last_;
  const Outcomes covered_;  // The command buffers since the previous marker.
};

/// All the commands between two markers share one command buffer.
///
/// A wait for an event holds back only the command buffer that contains it, so nothing on the GPU
/// orders our buffers with the user's. Once the user has the queue, the host therefore waits before
/// and after each of ours.
class Queue final : public backend::Queue {
 public:
  Queue(Id device, const Kernels& kernels, Ref queue, bool borrowed)
      : device_(device),
        kernels_(kernels),
        queue_(std::move(queue)),
        fence_(mtl::new_fence(device)),
        progress_(std::make_shared<Progress>(device)),
        shared_(borrowed) {
    if (!queue_ || !fence_) fail(ErrorCode::OutOfMemory, "Metal refused a command queue");
  }

  void upload(Region dst, const std::byte* src, std::size_t size) override {
    bounce(size, [&](Region shared, std::size_t start, std::size_t length) {
      std::memcpy(shared.allocation->host, src + start, length);
      copy_now(dst + detail::as_signed(start), shared, length);
    });
  }
  void download(std::byte* dst, Region src, std::size_t size) override {
    bounce(size, [&](Region shared, std::size_t start, std::size_t length) {
      copy_now(shared, src + detail::as_signed(start), length);
      std::memcpy(dst + start, shared.allocation->host, length);
    });
  }
  void copy(Region dst, Region src, std::size_t size) override {
    const backend::Run run{0, 0, size};
    copy_runs(dst, src, {&run, 1});
  }
  void copy_runs(Region dst, Region src, std::span<const backend::Run> runs) override {
    const AutoreleasePool pool;
    open().encoder.copy(dst, src, runs);
  }
  void fill(Region dst, std::span<const backend::Axis> axes,
            std::span<const std::byte> element) override {
    const AutoreleasePool pool;
    const std::size_t count = axes.empty() ? 1 : detail::as_size(axes[0].extent);
    open().encoder.fill(dst, count * element.size(), element);
  }

  /// Gives the user one of our command buffers, so that their kernels' errors and time are seen.
  /// The buffer holds none of our passes, because the user's passes do not wait on our fence.
  void launch(const std::function<void(void*)>& launch) override {
    const AutoreleasePool pool;
    if (open_ && !open_->encoder.is_empty()) commit();
    const detail::Failure failure = detail::attempt([&] { launch(open().command_buffer); });
    commit();
    detail::throw_if(failure);
  }

  void* native_handle() override {
    shared_ = true;
    progress_->await_all();
    return queue_;
  }

  std::unique_ptr<backend::Marker> mark(bool /*timed*/) override {
    const AutoreleasePool pool;
    try {
      if (shared_ && !open_ && unmarked_.empty()) await_users_work();
      commit();
      return std::make_unique<Marker>(progress_, last_, std::exchange(unmarked_, {}));
    } catch (...) {
      open_.reset();
      unmarked_.clear();
      progress_->await_all();
      throw;
    }
  }

 private:
  /// The command buffer that is being filled.
  struct Open {
    Ref command_buffer;
    Encoder encoder;
  };

  Open& open() {
    if (open_) return *open_;
    if (shared_) await_users_work();
    return begin();
  }

  Open& begin() {
    Id command_buffer = mtl::command_buffer(queue_);
    if (command_buffer == nullptr) fail(ErrorCode::OutOfMemory, "Metal refused a command buffer");
    progress_->begin(command_buffer);
    return open_.emplace(Open{Ref::retain(command_buffer), {command_buffer, fence_, kernels_}});
  }

  void commit() {
    if (!open_) return;
    unmarked_.reserve(unmarked_.size() + 1);  // Nothing may throw once the buffer is running.
    last_ = progress_->commit(open_->command_buffer);
    unmarked_.push_back(last_);
    open_.reset();
    if (shared_) progress_->await_all();
  }

  void await_last() {
    progress_->await_all();
    detail::throw_if(last_->failure);
  }

  /// Waits for the user's work on the queue. Command buffers complete in order, so waiting for a
  /// new, empty one waits for all before it.
  void await_users_work() {
    begin();
    commit();
    await_last();
  }

  void copy_now(Region dst, Region src, std::size_t size) {
    copy(dst, src, size);
    commit();
    await_last();
  }

  /// Moves pageable memory through a small shared buffer, because Metal can copy only between its
  /// own buffers. Calls `pass(shared, start, length)` for each piece.
  template <class Pass>
  void bounce(std::size_t size, Pass pass) {
    const AutoreleasePool pool;
    const std::size_t capacity = std::min(size, largest_bounce);
    const Ref buffer = new_buffer(device_, capacity, MemoryLocation::DeviceHost);
    const backend::Allocation shared{BufferHandle::metal(buffer, capacity),
                                     MemoryLocation::DeviceHost, host_bytes(buffer)};
    for (std::size_t start = 0; start < size; start += capacity) {
      pass(Region{.allocation = &shared}, start, std::min(capacity, size - start));
    }
  }

  Id device_;
  const Kernels& kernels_;
  const Ref queue_;
  const Ref fence_;
  const std::shared_ptr<Progress> progress_;
  std::shared_ptr<const Outcome> last_ = std::make_shared<Outcome>();
  Outcomes unmarked_;
  std::optional<Open> open_;
  std::atomic<bool> shared_;  // Whether the user has the queue, and so may commit to it.
};

}  // namespace

std::unique_ptr<backend::Queue> make_queue(Id device, const Kernels& kernels) {
  return std::make_unique<Queue>(device, kernels, mtl::new_command_queue(device), false);
}

std::unique_ptr<backend::Queue> borrow_queue(Id device, const Kernels& kernels, Id command_queue) {
  return std::make_unique<Queue>(device, kernels, Ref::retain(command_queue), true);
}

}  // namespace ferry::metal
