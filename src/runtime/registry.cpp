#include "runtime/registry.hpp"

#include <algorithm>
#include <list>

#include "backends/builtin.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"

namespace ferry {
namespace detail {
namespace {

class Registry {
 public:
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  DriverEntry& cpu() noexcept { return *cpu_; }
  DriverEntry& absent_gpu() noexcept { return absent_gpu_; }

  std::vector<DriverEntry*> all() {
    const std::lock_guard lock(mutex_.get());
    std::vector<DriverEntry*> all;
    for (DriverEntry& entry : entries_) all.push_back(&entry);
    return all;
  }

  void add(std::string_view name, std::unique_ptr<backend::Driver> driver) {
    const std::lock_guard lock(mutex_.get());
    if (name == absent_gpu_.name() ||
        std::ranges::find(entries_, name, &DriverEntry::name) != entries_.end()) {
      fail(ErrorCode::InvalidArgument, "register_driver: the name ", quote(name), " is taken");
    }
    entries_.emplace_back(name, std::move(driver));
  }

 private:
  Registry() {
    for (auto& [name, driver] : builtin_drivers()) add(name, std::move(driver));
    cpu_ = &entries_.front();
  }

  ProcessLocal<std::mutex> mutex_;  // Guards `entries_`.
  std::list<DriverEntry> entries_;
  DriverEntry* cpu_;
  DriverEntry absent_gpu_{"gpu",
                          make_missing_driver("no hardware accelerator was found; "
                                              "`ferry devices` gives each back end's reason")};
};

}  // namespace

DriverEntry::DriverEntry(std::string_view name, std::unique_ptr<backend::Driver> driver)
    : name_(name), driver_(std::move(driver)) {}

DriverEntry::~DriverEntry() = default;

int DriverEntry::device_count() {
  const std::lock_guard lock(driver_mutex_.get());
  return driver_->device_count();
}

OpenDevice* DriverEntry::find(int index) {
  const std::lock_guard lock(devices_mutex_.get());
  const auto found = devices_.find(index);
  return found == devices_.end() ? nullptr : found->second.get();
}

OpenDevice& DriverEntry::open(int index) {
  if (OpenDevice* found = find(index)) return *found;
  const std::lock_guard opening(driver_mutex_.get());
  if (OpenDevice* found = find(index)) return *found;

  const auto device = Internal::make<Device>(*this, index);
  const Failure failure = attempt([&] {
    if (const int count = driver_->device_count(); index >= count) {
      fail(ErrorCode::NoDevice, "the number of ", name_, " devices is ", count);
    }
    auto opened = std::make_unique<OpenDevice>(device, driver_->open(index));
    const std::lock_guard lock(devices_mutex_.get());
    devices_.emplace(index, std::move(opened));
  });
  if (failure) fail(ErrorCode::NoDevice, "cannot open ", device, ": ", failure->what());
  return *find(index);
}

std::vector<DriverEntry*> driver_entries() { return Registry::instance().all(); }

DriverEntry& cpu_entry() { return Registry::instance().cpu(); }

DriverEntry& absent_gpu_entry() { return Registry::instance().absent_gpu(); }

OpenDevice& open_device(const Device& device) {
  if (device == Device::cpu()) return host_device();
  return Internal::entry(device).open(device.index());
}

OpenDevice& host_device() {
  static OpenDevice& device = cpu_entry().open(0);
  return device;
}

}  // namespace detail

void backend::register_driver(std::string_view name, std::unique_ptr<Driver> driver) {
  if (name.empty() ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string_view::npos) {
    detail::fail(ErrorCode::InvalidArgument, "register_driver: the name ", detail::quote(name),
                 " must be made of a-z, 0-9, '-' and '_'");
  }
  if (!driver) detail::fail(ErrorCode::InvalidArgument, "register_driver: the driver is null");
  detail::Registry::instance().add(name, std::move(driver));
}

}  // namespace ferry
