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

  Family& cpu() noexcept { return *cpu_; }
  Family& absent_gpu() noexcept { return absent_gpu_; }

  std::vector<Family*> all() {
    const std::lock_guard lock(mutex_.get());
    std::vector<Family*> all;
    for (Family& family : families_) all.push_back(&family);
    return all;
  }

  void add(std::string_view name, std::unique_ptr<backend::Driver> driver) {
    const std::lock_guard lock(mutex_.get());
    if (name == absent_gpu_.name() ||
        std::ranges::find(families_, name, &Family::name) != families_.end()) {
      fail(ErrorCode::InvalidArgument, "register_driver: the name ", quote(name), " is taken");
    }
    families_.emplace_back(name, std::move(driver));
  }

 private:
  Registry() {
    for (auto& [name, driver] : builtin_drivers()) add(name, std::move(driver));
    cpu_ = &families_.front();
  }

  ProcessLocal<std::mutex> mutex_;  // Guards `families_`.
  std::list<Family> families_;
  Family* cpu_;
  Family absent_gpu_{"gpu", make_missing_driver("no hardware accelerator was found; "
                                                "`ferry devices` gives each back end's reason")};
};

}  // namespace

Family::Family(std::string_view name, std::unique_ptr<backend::Driver> driver)
    : name_(name), driver_(std::move(driver)) {}

Family::~Family() = default;

int Family::device_count() {
  const std::lock_guard lock(driver_mutex_.get());
  return driver_->device_count();
}

OpenDevice* Family::find(int index) {
  const std::lock_guard lock(devices_mutex_.get());
  const auto found = devices_.find(index);
  return found == devices_.end() ? nullptr : found->second.get();
}

OpenDevice& Family::open(int index) {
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

std::vector<Family*> families() { return Registry::instance().all(); }

Family& cpu_family() { return Registry::instance().cpu(); }

Family& absent_gpu_family() { return Registry::instance().absent_gpu(); }

OpenDevice& open_device(const Device& device) {
  if (device == Device::cpu()) return host_device();
  return Internal::family(device).open(device.index());
}

OpenDevice& host_device() {
  static OpenDevice& device = cpu_family().open(0);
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
