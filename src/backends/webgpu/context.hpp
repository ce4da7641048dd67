#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "backends/webgpu/errors.hpp"
#include "base/exit_gate.hpp"

namespace ferry::webgpu {

/// WebGPU copies whole words only.
inline constexpr std::size_t word = 4;
/// The largest alignment that a device may demand for the offset of a binding.
inline constexpr std::size_t binding_alignment = 256;

constexpr std::size_t round_down(std::size_t value, std::size_t unit) noexcept {
  return value / unit * unit;
}

/// A byte of a buffer.
struct Position {
  WGPUBuffer buffer;
  std::size_t offset;
};

/// The result of a request, which a callback sets on whichever thread polls the device.
enum class Outcome : std::uint8_t { Pending, Done, Failed };
using Signal = std::shared_ptr<std::atomic<Outcome>>;

/// A device and its one queue. Calls to either go through a `Session`.
class Context {
 public:
  enum class Maker : bool { Library, User };

  Context(const Api& api, Owned<WGPUDevice> device, Maker maker);

  [[nodiscard]] const Api& api() const noexcept { return api_; }
  [[nodiscard]] WGPUDevice device() const noexcept { return device_.get(); }
  [[nodiscard]] WGPUQueue queue() const noexcept { return queue_.get(); }
  [[nodiscard]] const WGPULimits& limits() const noexcept { return limits_; }

  /// Blocks until the request has succeeded. Throws if it has failed, or the device is lost.
  void await(const Signal& signal) const;

  /// Releases a buffer. Commands that use it keep its memory until they have run.
  void release(WGPUBuffer buffer) const noexcept;

 private:
  friend class Session;

  const Api& api_;
  const Owned<WGPUDevice> device_;
  const Owned<WGPUQueue> queue_;
  const Maker maker_;
  Padded<WGPULimits> limits_{};
  mutable std::mutex mutex_;  // Each `Session` holds it.
  Owned<WGPUBuffer> probe_{nullptr, nullptr};
};

/// Gives one thread exclusive use of a device, so that no other thread's commands come between its
/// submissions. Nothing may wait for the device while a session exists. Commands that it has not
/// submitted are dropped with it.
///
/// wgpu-native aborts if it is given invalid commands, or a lost device, to submit or to map. So
/// those calls are made only here, and only after a check.
class Session {
 public:
  /// Throws `DeviceLost` if the device is lost.
  explicit Session(const Context& context);

  [[nodiscard]] const Api& api() const noexcept { return context_.api_; }
  [[nodiscard]] WGPUDevice device() const noexcept { return context_.device(); }

  /// Throws the first error of the calls since the last check.
  void check();

  [[nodiscard]] Owned<WGPUBuffer> create_buffer(std::size_t size, WGPUBufferUsage usage);

  [[nodiscard]] WGPUCommandEncoder encoder();
  /// Encodes a copy of whole words between two different buffers.
  void copy(Position dst, Position src, std::size_t size);
  /// Writes whole words to the start of `dst`, before the commands of the next submission run.
  void write(WGPUBuffer dst, const void* src, std::size_t size);
  void submit();

  /// Returns a signal that is set once all that has been submitted has run.
  [[nodiscard]] Signal work_done();
  /// Asks for the first `size` bytes to be mapped, once the commands that use them have run.
  [[nodiscard]] Signal map(WGPUBuffer buffer, WGPUMapMode mode, std::size_t size);
  /// Returns the mapped bytes. The request to map them must have succeeded.
  [[nodiscard]] std::byte* mapped(WGPUBuffer buffer, std::size_t size) const;

 private:
  const Context& context_;
  const detail::ExitGate gate_;
  const std::lock_guard<std::mutex> lock_;
  ErrorTrap trap_;
  Owned<WGPUCommandEncoder> encoder_;
};

}  // namespace ferry::webgpu
