#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/detail/fwd.hpp>
#include <ferry/text.hpp>

#pragma GCC visibility push(default)

namespace ferry {

class Stream;

/// Says whether a device is the host's processor.
enum class DeviceType : std::uint8_t {
  Cpu,  ///< The host's processor.
  Gpu,  ///< Any other device, including a custom one.
};

/// The kind of back end that runs a device's work and completes its events.
enum class EventBackend : std::uint8_t {
  None,    ///< The event has no device.
  Cpu,     ///< The host's threads.
  Metal,   ///< Apple's Metal.
  Cuda,    ///< NVIDIA's CUDA.
  WebGpu,  ///< WebGPU.
  Custom,  ///< A back end that was added with `backend::register_driver`.
};

/// Says which clock a device's timed intervals are measured with.
enum class TimingClock : std::uint8_t {
  Host,        ///< The host's clock, read as each end is reached. Waits and idle gaps count.
  Device,      ///< The device's own timestamps. Waits and idle gaps count.
  ActiveTime,  ///< Only the time for which the device was working.
};

/// A device's model and limits, as `Device::info` returns them.
struct DeviceInfo {
  std::string description;                      ///< The make and model.
  EventBackend backend = EventBackend::Custom;  ///< The kind of back end that drives the device.
  bool hardware = true;                         ///< False for a software renderer or a simulation.
  std::size_t total_memory = 0;                 ///< The device's memory, in bytes.
  std::size_t max_allocation = 0;               ///< The size of the largest buffer, in bytes.
  std::size_t alignment = 64;                   ///< The alignment of every buffer, in bytes.
  TimingClock clock = TimingClock::Host;        ///< The clock that times its work.
};

/// The name of a device, which is cheap to copy. Naming a device that is absent does not throw, but
/// using it throws `NoDevice` with the cause.
class Device {
 public:
  /// Names the device with that index. `Gpu` means the first back end that has a hardware device,
  /// and finding that back end loads drivers. Throws `InvalidArgument` for a negative index.
  Device(DeviceType type, int index);
  /// Names the first device of that type.
  explicit Device(DeviceType type) : Device(type, 0) {}

  /// Returns the host's processor, which is always present.
  [[nodiscard]] static Device cpu();

  /// Returns the device that the environment variable `FERRY_DEVICE` names. If that is not set,
  /// returns the first hardware accelerator that opens, or else the CPU. Throws `InvalidArgument`
  /// if the variable cannot be parsed.
  [[nodiscard]] static Device best();

  /// Parses "cpu", "gpu", "cuda:1", "webgpu:0", "metal" or the name of a registered back end, in
  /// any letter case. Throws `InvalidArgument` for anything else.
  [[nodiscard]] static Device parse(std::string_view text);

  /// Returns whether this is the CPU or another device.
  [[nodiscard]] DeviceType type() const noexcept;
  /// Returns the device's number within its back end, counted from 0.
  [[nodiscard]] int index() const noexcept { return index_; }
  /// Returns the name in the form that `parse` reads, such as "cpu" or "cuda:0".
  [[nodiscard]] std::string name() const;

  /// Opens the device if necessary, and returns its model and limits.
  [[nodiscard]] const DeviceInfo& info() const;
  /// Opens the device if necessary, and returns an ordinary stream that the whole process shares.
  /// The library uses that stream only when it is passed to a call.
  [[nodiscard]] Stream default_stream() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend struct detail::Internal;
  friend struct std::hash<Device>;
  Device(detail::DriverEntry& entry, int index) noexcept : entry_(&entry), index_(index) {}

  detail::DriverEntry* entry_;
  int index_;
};

/// Does the one-time setup that would otherwise delay the device's first uses. On CUDA it makes the
/// context and compiles the kernels, which may block until all of the GPU's work has run. Throws
/// `Unsupported`, with the reason, if the kernels are unavailable; the device still works without
/// them.
void prepare(const Device& device);

/// Blocks until a CUDA device has run all the work that any library in the process has queued so
/// far, on any stream. CUDA forbids this while a graph is being captured. Throws `Unsupported` for
/// other devices.
void synchronize_context(const Device& device);

/// Opens every device and returns those that work, with the CPU first. This takes no memory on a
/// CUDA GPU.
[[nodiscard]] std::vector<Device> devices();

/// The devices that one back end found, and why any are missing.
struct BackendStatus {
  std::string name;             ///< The back end's name, such as "cuda".
  std::vector<Device> devices;  ///< The devices that work.
  std::string problem;          ///< Why a device is missing and what to do; empty if none is.
};

/// Opens every device, and returns the status of each back end.
[[nodiscard]] std::vector<BackendStatus> backends();

/// Returns the instruction set that the CPU's kernels use, such as "AVX2" or "portable".
[[nodiscard]] std::string_view simd_level() noexcept;

/// Returns a message to show the user if the CPU's kernels are slower than they could be, because
/// the library was built without Highway. The message includes the remedy. Otherwise the result is
/// empty. The library never prints the message itself.
[[nodiscard]] std::string_view simd_warning() noexcept;

/// Returns how many threads share a large copy on the CPU.
[[nodiscard]] std::size_t worker_threads();

/// Returns the name of the type.
[[nodiscard]] std::string to_string(DeviceType type);
/// Returns the name of the back end.
[[nodiscard]] std::string to_string(EventBackend backend);
/// Returns the name of the clock.
[[nodiscard]] std::string to_string(TimingClock clock);
/// Describes the device as text, without blocking.
[[nodiscard]] std::string to_string(const DeviceInfo& info);
/// Returns `device.name()`.
[[nodiscard]] std::string to_string(const Device& device);
/// Describes the status as text, without blocking.
[[nodiscard]] std::string to_string(const BackendStatus& status);

}  // namespace ferry

/// Lets a device be the key of an unordered container.
template <>
struct std::hash<ferry::Device> {
  std::size_t operator()(const ferry::Device& device) const noexcept {
    return std::hash<const void*>()(device.entry_) * 31 + std::hash<int>()(device.index_);
  }
};

#pragma GCC visibility pop
