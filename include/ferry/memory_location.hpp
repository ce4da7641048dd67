#pragma once

#include <cstdint>
#include <string>

#include <ferry/text.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// Says where a buffer should live. It is a hint: a device that lacks such memory uses the nearest
/// kind that it has.
enum class MemoryLocation : std::uint8_t {
  Device,      ///< The device's own memory.
  Host,        ///< Pageable host memory.
  Unified,     ///< Memory that host and device share, or that migrates between them.
  HostCached,  ///< Host memory that the device copies from directly (pinned).
  DeviceHost,  ///< Host memory that the device's kernels can address (pinned and mapped).
};

/// The kind of memory that a `HostTransferBuffer` was given.
enum class HostTransferStorageKind : std::uint8_t {
  Cpu,          ///< Ordinary host memory.
  MetalShared,  ///< Memory that the host shares with a Metal device.
  CudaPinned,   ///< Page-locked host memory, which a CUDA device copies directly.
  CudaManaged,  ///< CUDA's managed memory, which migrates between host and device.
};

/// Chooses the memory of a `HostTransferBuffer`. Unlike a location, a policy is either met or
/// refused.
enum class HostTransferPolicy : std::uint8_t {
  Transfer,  ///< `CudaPinned` on CUDA, `MetalShared` on Metal, and `Cpu` elsewhere.
  Managed,   ///< `CudaManaged`. Devices other than CUDA's refuse it with `Unsupported`.
};

/// Returns the name of the location.
[[nodiscard]] std::string to_string(MemoryLocation location);
/// Returns the name of the kind.
[[nodiscard]] std::string to_string(HostTransferStorageKind kind);
/// Returns the name of the policy.
[[nodiscard]] std::string to_string(HostTransferPolicy policy);

}  // namespace ferry

#pragma GCC visibility pop
