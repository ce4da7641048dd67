#include "backends/webgpu/queue.hpp"

#include <array>
#include <utility>

#include "backends/webgpu/download.hpp"
#include "backends/webgpu/on_device.hpp"
#include "backends/webgpu/upload.hpp"
#include "base/checked.hpp"

namespace ferry::webgpu {
namespace {

using backend::Region;
using backend::Run;

std::size_t slot_size(const Context& context) {
  return std::min<std::size_t>(2 * detail::MiB, round_down(context.limits().maxBufferSize, word));
}

class Marker final : public backend::Marker {
 public:
  Marker(DeviceResources& resources, Signal reached, Readbacks readbacks, bool timed)
      : resources_(resources), reached_(std::move(reached)), readbacks_(std::move(readbacks)) {
    if (timed) readbacks_.push_back(resources.clock->stamp(ticks_));
  }

  void wait() override {
    const std::lock_guard lock(mutex_);
    if (!failure_) {
      failure_ = detail::attempt([this] {
        deliver(readbacks_);
        if (reached_) resources_.context.await(reached_);
      });
    }
    detail::throw_if(failure_);
  }

  std::chrono::duration<double> since(const backend::Marker& start) const override {
    return resources_.clock->between(static_cast<const Marker&>(start).ticks_, ticks_);
  }

 private:
  const DeviceResources& resources_;
  const Signal reached_;
  std::mutex mutex_;  // Guards everything below. Only those who wait for this marker take it.
  Readbacks readbacks_;
  detail::Failure failure_;
  std::uint64_t ticks_ = 0;
};

/// Each call submits its commands before it returns, and nothing on the device's one queue ever
/// waits. Work that is not ready is held on the host, so a blocked stream holds up no other.
class Queue final : public backend::Queue {
 public:
  Queue(DeviceResources& resources, WGPUQueue borrowed)
      : resources_(resources),
        context_(resources.context),
        buffers_(resources.buffers),
        handle_(borrowed ? borrowed : context_.queue()),
        shared_(borrowed != nullptr) {}

  void upload(Region dst, const std::byte* src, std::size_t size) override {
    upload_runs(dst, src, std::array{Run{0, 0, size}});
  }
  void download(std::byte* dst, Region src, std::size_t size) override {
    download_runs(dst, src, std::array{Run{0, 0, size}});
  }
  void copy(Region dst, Region src, std::size_t size) override {
    copy_runs(dst, src, std::array{Run{0, 0, size}});
  }

  void upload_runs(Region dst, const std::byte* src, std::span<const Run> runs) override {
    deliver(readbacks_);  // A pending download may be writing the bytes that this reads.
    has_unmarked_commands_ = true;
    webgpu::upload(resources_.uploads, resources_.patcher, buffers_.locate(dst), src, runs);
  }
  void download_runs(std::byte* dst, Region src, std::span<const Run> runs) override {
    has_unmarked_commands_ = true;
    webgpu::download(resources_.downloads, dst, buffers_.locate(src), runs, readbacks_);
  }
  void copy_runs(Region dst, Region src, std::span<const Run> runs) override {
    has_unmarked_commands_ = true;
    webgpu::copy(context_, resources_.patcher, buffers_.locate(dst), buffers_.locate(src), runs);
  }
  void fill(Region dst, std::span<const backend::Axis> axes,
            std::span<const std::byte> element) override {
    has_unmarked_commands_ = true;
    webgpu::fill(context_, resources_.patcher, buffers_.locate(dst), axes, element);
  }

  // Nothing is needed, because the marker's commands are already on the device's one queue.
  void wait(const backend::Marker& /*marker*/) override {}

  void* native_handle() override {
    shared_ = true;
    return handle_;
  }

  void launch(const std::function<void(void*)>& launch) override {
    const detail::ExitGate gate;
    Session(context_).check();
    has_launched_ = true;
    ErrorTrap trap(context_.api(), context_.device(), ErrorTrap::Method::Handler);
    launch(handle_);
    detail::throw_if(trap.take());
  }

  std::unique_ptr<backend::Marker> mark(bool timed) override {
    Readbacks readbacks = std::exchange(readbacks_, {});
    const bool has_users_work = std::exchange(has_launched_, false) || shared_;
    if (std::exchange(has_unmarked_commands_, false) || has_users_work) {
      Session session(context_);
      if (has_users_work) session.submit();  // `wgpuQueueWriteBuffer` waits for a submission.
      last_reached_ = session.work_done();
    }
    return std::make_unique<Marker>(resources_, last_reached_, std::move(readbacks), timed);
  }

 private:
  DeviceResources& resources_;
  const Context& context_;
  Buffers& buffers_;
  WGPUQueue handle_;
  std::atomic<bool> shared_;  // Whether the user may add work at any time.
  bool has_launched_ = false;
  bool has_unmarked_commands_ = false;
  Signal last_reached_;
  Readbacks readbacks_;
};

}  // namespace

DeviceResources::DeviceResources(const Context& its_context)
    : context(its_context),
      buffers(context),
      patcher(context),
      uploads(context, WGPUMapMode_Write, slot_size(context)),
      downloads(context, WGPUMapMode_Read, slot_size(context)),
      clock(DeviceClock::open(context)) {}

std::unique_ptr<backend::Queue> make_queue(DeviceResources& resources, WGPUQueue borrowed) {
  return std::make_unique<Queue>(resources, borrowed);
}

}  // namespace ferry::webgpu
