#include "backends/metal/metal_driver.hpp"

#include <vector>

#include <dlfcn.h>

#include "backends/metal/api.hpp"
#include "backends/metal/backend.hpp"
#include "base/error.hpp"
#include "base/process.hpp"

namespace ferry::metal {
namespace {

using detail::fail;

/// Metal gives no default device to a program that has not loaded CoreGraphics.
constexpr const char* core_graphics =
    "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics";

/// Calls one of Metal's functions that return an object for the caller to own.
Ref call(void* library, const char* name) {
  void* function = library ? dlsym(library, name) : nullptr;
  if (function == nullptr) {
    const char* const cause = dlerror();
    fail(ErrorCode::NoDevice, "Metal could not be loaded (", cause, ')');
  }
  objc::load(library);
  const AutoreleasePool pool;
  return Ref(reinterpret_cast<Id (*)()>(function)());
}

/// Returns the GPUs, the discrete ones first. Throws `NoDevice` if there are none.
std::vector<Ref> find_devices(const char* framework) {
  void* library = dlopen(framework, RTLD_NOW | RTLD_LOCAL);
  const Ref listed = call(library, "MTLCopyAllDevices");
  const AutoreleasePool pool;
  std::vector<Ref> devices;
  for (const bool unified : {false, true}) {
    for (std::size_t i = 0; i < ns::count(listed); ++i) {
      Id gpu = ns::object_at(listed, i);
      if (mtl::has_unified_memory(gpu) == unified) devices.push_back(Ref::retain(gpu));
    }
  }
  if (!devices.empty()) return devices;

  // In some sandboxes the list is empty although there is a default device.
  dlopen(core_graphics, RTLD_NOW | RTLD_LOCAL);
  if (!devices.emplace_back(call(library, "MTLCreateSystemDefaultDevice"))) {
    fail(ErrorCode::NoDevice, "Metal sees no GPU; a virtual machine or a sandbox may hide it");
  }
  return devices;
}

class Driver final : public backend::Driver {
 public:
  explicit Driver(const char* framework) noexcept : framework_(framework) {}

  int device_count() override { return static_cast<int>(devices().size()); }

  std::unique_ptr<backend::Backend> open(int index) override {
    Id device = devices()[static_cast<std::size_t>(index)];
    const AutoreleasePool pool;
    return make_backend(device);
  }

 private:
  const std::vector<Ref>& devices() {
    if (devices_.empty()) {
      devices_ = find_devices(framework_);
      fork_stamp_ = {};
    }
    if (fork_stamp_.inherited()) {
      fail(ErrorCode::NoDevice, "Metal was loaded before fork(), so the child cannot use it; ",
           "start the child with exec or spawn");
    }
    return devices_;
  }

  const char* framework_;
  std::vector<Ref> devices_;
  detail::ForkStamp fork_stamp_;  // The process in which `devices_` was listed.
};

}  // namespace

std::unique_ptr<backend::Driver> make_driver(const char* framework) {
  return std::make_unique<Driver>(framework);
}

}  // namespace ferry::metal
