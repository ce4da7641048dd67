#pragma once

#include <ferry/device.hpp>

#pragma GCC visibility push(default)

// `WGPUAdapter` and `WGPUDevice` point to these types. Declaring them saves including webgpu.h.
struct WGPUAdapterImpl;
struct WGPUDeviceImpl;

/// Functions for sharing a WebGPU device with the program's own code. That code must use the same
/// shared library of wgpu-native as this library does.
namespace ferry::webgpu {

/// Registers the caller's `WGPUDevice`, which was requested from `adapter`, as the next "webgpu:N".
/// The library keeps a reference until the process ends, and returns the same `Device` if it is
/// asked again. Throws `NoDevice` if WebGPU is absent or the device will not open, and
/// `Unsupported` if the device's limits are too low.
[[nodiscard]] Device adopt_device(WGPUAdapterImpl* adapter, WGPUDeviceImpl* device);

/// Opens `device` if necessary, and returns its `WGPUDevice` without adding a reference. Throws
/// `DeviceMismatch` for a device of another back end.
[[nodiscard]] WGPUDeviceImpl* native_device(const Device& device);

}  // namespace ferry::webgpu

#pragma GCC visibility pop
