#include "backends/metal/simulated.hpp"

#include <optional>

#include <ferry/backend.hpp>

#include "backends/metal/metal_driver.hpp"

namespace ferry {
namespace {

conformance::Subject simulated_subject(const char* name, const metal_double::Gpu& gpu) {
  const auto made = std::make_shared<std::optional<Device>>();
  conformance::Subject subject = metal::application::subject(name, [made, gpu] {
    if (!*made) *made = metal::simulate(gpu).device;
    return **made;
  });
  subject.controls.fail_copy = [](int spared) { metal_double::fail_copy(spared); };
  subject.controls.expendable_device = [gpu] {
    const metal::Simulated fresh = metal::simulate(gpu);
    return std::pair(fresh.device,
                     std::function<void()>([fresh] { metal_double::revoke_access(fresh.native); }));
  };
  return subject;
}

}  // namespace

std::pair<std::string, std::vector<metal::Id>> metal::simulate_machine(
    const std::vector<metal_double::Gpu>& gpus) {
  static int machines = 0;
  const std::string name = "metal-" + std::to_string(machines++);
  const std::vector<Id> natives = metal_double::set_gpus(gpus);
  auto driver = make_driver(metal_double::library_path());
  // This makes the driver list its GPUs now. It keeps the list that it first finds.
  if (!gpus.empty()) driver->device_count();
  backend::register_driver(name, std::move(driver));
  return {name, natives};
}

metal::Simulated metal::simulate(const metal_double::Gpu& gpu) {
  const auto [name, natives] = simulate_machine({gpu});
  return {Device::parse(name), natives[0]};
}

std::vector<conformance::Subject> conformance::subjects() {
  return {simulated_subject("UnifiedMetal", {}),
          simulated_subject("DiscreteMetal", metal::discrete_gpu)};
}

}  // namespace ferry
