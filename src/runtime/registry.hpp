#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/backend.hpp>

#include "base/process.hpp"

namespace ferry::detail {

class OpenDevice;

/// One driver and its devices. Entries and their open devices are never destroyed.
class DriverEntry {
 public:
  DriverEntry(std::string_view name, std::unique_ptr<backend::Driver> driver);
  ~DriverEntry();

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  [[nodiscard]] bool may_have_hardware() const { return driver_->may_have_hardware(); }

  /// Throws `NoDevice`, with the reason, if the driver has no devices.
  int device_count();

  /// Returns a device, and opens it on first use. Throws `NoDevice` with the cause.
  OpenDevice& open(int index);

 private:
  OpenDevice* find(int index);

  const std::string name_;
  const std::unique_ptr<backend::Driver> driver_;
  // Opening a device can take seconds under `driver_mutex_`, so `devices_` has a lock of its own.
  ProcessLocal<std::mutex> driver_mutex_;
  ProcessLocal<std::mutex> devices_mutex_;
  std::map<int, std::unique_ptr<OpenDevice>> devices_;
};

/// Returns the CPU's entry, then those of the built-in accelerators, then those that users
/// registered.
std::vector<DriverEntry*> driver_entries();

DriverEntry& cpu_entry();

/// Returns the entry that stands for "gpu" on a machine that has none. Its devices never open.
DriverEntry& absent_gpu_entry();

/// Opens the device on first use. Throws `NoDevice` with the cause.
OpenDevice& open_device(const Device& device);

/// Returns the CPU.
OpenDevice& host_device();

}  // namespace ferry::detail
