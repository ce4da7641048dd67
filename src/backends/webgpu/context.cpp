#include "backends/webgpu/context.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/parking.hpp"

namespace ferry::webgpu {
namespace {

using namespace std::chrono_literals;
using detail::Clock;

/// A waiter sleeps for the time that it has already waited divided by this, which bounds how late
/// it wakes.
constexpr int sleep_divisor = 16;
constexpr Clock::duration longest_sleep = 1ms;

/// Returns a new signal, and an owning pointer to it that a callback must pass to `settle`.
std::pair<Signal, void*> make_signal() {
  Signal signal = std::make_shared<std::atomic<Outcome>>(Outcome::Pending);
  void* reference = new Signal(signal);
  return {std::move(signal), reference};
}

void settle(void* reference, bool succeeded) noexcept {
  const std::unique_ptr<Signal> signal(static_cast<Signal*>(reference));
  (*signal)->store(succeeded ? Outcome::Done : Outcome::Failed);
}

template <class... Message>
void on_work_done(WGPUQueueWorkDoneStatus status, Message... /*message*/, void* first,
                  void* /*second*/) noexcept {
  settle(first, status == WGPUQueueWorkDoneStatus_Success);
}

}  // namespace

Context::Context(const Api& api, Owned<WGPUDevice> device, Maker maker)
    : api_(api),
      device_(std::move(device)),
      queue_(api.device_queue(device_.get()), api.queue_release),
      maker_(maker) {
  api.device_limits(device_.get(), &limits_);
  probe_ = Session(*this).create_buffer(word, WGPUBufferUsage_CopyDst);
}

// This polls and sleeps, because a blocking poll would keep every other thread from submitting.
void Context::await(const Signal& signal) const {
  const auto settled = [&] { return *signal != Outcome::Pending; };
  const auto poll = [&] {
    if (settled()) return true;
    // Polling a lost device would free memory that other threads have mapped.
    const Session alive(*this);
    api_.poll(device(), /*wait=*/0, nullptr);
    return settled();
  };

  const detail::ExitGate gate;
  for (const Clock::time_point start = Clock::now(); !poll();) {
    std::this_thread::sleep_for(std::min((Clock::now() - start) / sleep_divisor, longest_sleep));
  }
  if (*signal == Outcome::Done) return;
  const Session alive(*this);
  detail::fail(ErrorCode::InvalidState, "WebGPU could not map a staging buffer or finish its work");
}

void Context::release(WGPUBuffer buffer) const noexcept {
  detail::attempt([&] {
    const detail::ExitGate gate;
    const std::lock_guard lock(mutex_);
    api_.buffer_release(buffer);
  });
}

Session::Session(const Context& context)
    : context_(context),
      lock_(context.mutex_),
      trap_(api(), device(),
            context.maker_ == Context::Maker::User ? ErrorTrap::Method::Scopes
                                                   : ErrorTrap::Method::Handler),
      encoder_(nullptr, api().encoder_release) {
  // No call asks whether a device is lost, but even an empty write fails if it is.
  if (context.probe_) write(context.probe_.get(), "", 0);
  check();
}

void Session::check() { detail::throw_if(trap_.take()); }

Owned<WGPUBuffer> Session::create_buffer(std::size_t size, WGPUBufferUsage usage) {
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = size};
  auto buffer = own(api().buffer_create(device(), &descriptor), api().buffer_release);
  check();
  return buffer;
}

WGPUCommandEncoder Session::encoder() {
  if (!encoder_) encoder_.reset(api().encoder_create(device(), nullptr));
  return encoder_.get();
}

void Session::copy(Position dst, Position src, std::size_t size) {
  api().copy(encoder(), src.buffer, src.offset, dst.buffer, dst.offset, size);
}

void Session::write(WGPUBuffer dst, const void* src, std::size_t size) {
  api().write_buffer(context_.queue(), dst, 0, src, size);
}

void Session::submit() {
  WGPUCommandBuffer commands = api().finish(encoder(), nullptr);
  const auto owned = own(commands, api().commands_release);
  encoder_.reset();
  check();
  api().submit(context_.queue(), 1, &commands);
}

Signal Session::work_done() {
  auto [signal, reference] = make_signal();
  using AnyFunction = void (*)();
  const auto done = reinterpret_cast<WGPUQueueWorkDoneCallback>(
      api().release.work_done_has_message
          ? reinterpret_cast<AnyFunction>(&on_work_done<WGPUStringView>)
          : reinterpret_cast<AnyFunction>(&on_work_done<>));
  api().on_work_done(context_.queue(),
                     {nullptr, WGPUCallbackMode_AllowSpontaneous, done, reference});
  return signal;
}

Signal Session::map(WGPUBuffer buffer, WGPUMapMode mode, std::size_t size) {
  auto [signal, reference] = make_signal();
  const auto done = [](WGPUMapAsyncStatus status, WGPUStringView /*message*/, void* first,
                       void* /*second*/) noexcept {
    settle(first, status == WGPUMapAsyncStatus_Success);
  };
  api().map(buffer, mode, 0, size, {nullptr, WGPUCallbackMode_AllowSpontaneous, done, reference});
  check();
  return signal;
}

std::byte* Session::mapped(WGPUBuffer buffer, std::size_t size) const {
  return static_cast<std::byte*>(api().mapped_range(buffer, 0, size));
}

}  // namespace ferry::webgpu
