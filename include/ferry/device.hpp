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

/// Every device that is not the host's processor counts as a `Gpu`.
enum class DeviceType : std::uint8_t { Cpu, Gpu };

/// The kind of back end that completes an event.
enum class EventBackend : std::uint8_t { None, Cpu, Metal, Cuda, WebGpu, Custom };

/// What a timed interval measures.
enum class TimingClock : std::uint8_t {
  Host,        ///< The host's clock as each end completes, with waits and idle gaps.
  Device,      ///< The device's own timestamps, with waits and idle gaps.
  ActiveTime,  ///< The sum of the times for which the device was working.
};

struct DeviceInfo {
  std::string description;  ///< The make and model.
  EventBackend backend = EventBackend::Custom;
  bool hardware = true;            ///< False for a software renderer or a simulation.
  std::size_t total_memory = 0;    ///< In bytes.
  std::size_t max_allocation = 0;  ///< The largest buffer, in bytes.
  std::size_t alignment = 64;      ///< Of every buffer, in bytes.
  TimingClock clock = TimingClock::Host;
};

/// The name of a device: a cheap value. Naming an absent device does not throw; using it throws
/// `NoDevice` with the cause.
class Device {
 public:
  /// `Gpu` means the first back end that has a hardware device, so naming one loads drivers.
  /// Throws `InvalidArgument` for a negative index.
  Device(DeviceType type, int index);
  explicit Device(DeviceType type) : Device(type, 0) {}

  [[nodiscard]] static Device cpu();

  /// What `FERRY_DEVICE` names; without it, the first hardware accelerator that opens, else the
  /// CPU.
  [[nodiscard]] static Device best();

  /// Reads "cpu", "gpu", "cuda:1", "webgpu:0", "metal" or the name of a registered back end, in
  /// any letter case. Throws `InvalidArgument` for anything else.
  [[nodiscard]] static Device parse(std::string_view text);

  [[nodiscard]] DeviceType type() const noexcept;
  [[nodiscard]] int index() const noexcept { return index_; }
  /// The form that `parse` reads, such as "cpu" or "cuda:0".
  [[nodiscard]] std::string name() const;

  /// Opens the device.
  [[nodiscard]] const DeviceInfo& info() const;
  /// Opens the device. It is an ordinary stream that the whole process shares; the library never
  /// uses it unasked.
  [[nodiscard]] Stream default_stream() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend struct detail::Internal;
  friend struct std::hash<Device>;
  Device(detail::DriverEntry& entry, int index) noexcept : entry_(&entry), index_(index) {}

  detail::DriverEntry* entry_;
  int index_;
};

/// Does now what the device's first uses would: on CUDA, makes the context and compiles the
/// kernels, which may wait for all of the GPU's work. Throws `Unsupported`, with the reason, if the
/// kernels cannot be had. The device works without them.
void prepare(const Device& device);

/// Blocks until all that anyone in the process has queued on a CUDA device so far has run, on any
/// stream. CUDA forbids this while a graph is being captured. Throws `Unsupported` for others.
void synchronize_context(const Device& device);

/// Opens every device and lists those that work, the CPU first. That takes no memory on a CUDA GPU.
[[nodiscard]] std::vector<Device> devices();

/// What one back end found.
struct BackendStatus {
  std::string name;
  std::vector<Device> devices;  ///< Those that work.
  std::string problem;          ///< Why a device is missing and what to do; empty if none is.
};

/// Opens every device and reports on each back end.
[[nodiscard]] std::vector<BackendStatus> backends();

/// The instruction set of the CPU's kernels, such as "AVX2" or "portable".
[[nodiscard]] std::string_view simd_level() noexcept;

/// If the kernels are portable only because the build could not get Highway, a message for the user
/// that says so, with the remedy. Otherwise it is empty. The library itself never prints it.
[[nodiscard]] std::string_view simd_warning() noexcept;

/// How many threads share a large copy on the CPU.
[[nodiscard]] std::size_t worker_threads();

[[nodiscard]] std::string to_string(DeviceType type);
[[nodiscard]] std::string to_string(EventBackend backend);
[[nodiscard]] std::string to_string(TimingClock clock);
[[nodiscard]] std::string to_string(const DeviceInfo& info);
[[nodiscard]] std::string to_string(const Device& device);
[[nodiscard]] std::string to_string(const BackendStatus& status);

}  // namespace ferry

template <>
struct std::hash<ferry::Device> {
  std::size_t operator()(const ferry::Device& device) const noexcept {
    return std::hash<const void*>()(device.entry_) * 31 + std::hash<int>()(device.index_);
  }
};

#pragma GCC visibility pop
