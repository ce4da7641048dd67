#include <algorithm>
#include <cstdlib>
#include <optional>

#include <strings.h>

#include <ferry/device.hpp>

#include "base/environment.hpp"
#include "base/system.hpp"
#include "kernels/kernels.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"

namespace ferry {

using namespace detail;

namespace {

/// Opens a driver's devices in turn, and stops at the first for which `enough` returns true.
BackendStatus probe(DriverEntry& entry, FunctionRef<bool(const Device&)> enough) {
  BackendStatus status{entry.name()};
  const auto note = [&](const Failure& failure) {
    if (failure && status.problem.empty()) status.problem = failure->what();
    return failure != nullptr;
  };
  int count = 0;
  note(attempt([&] { count = entry.device_count(); }));
  for (int index = 0; index < count; ++index) {
    if (note(attempt([&] { entry.open(index).check_usable(); }))) continue;
    if (enough(status.devices.emplace_back(Internal::make<Device>(entry, index)))) break;
  }
  return status;
}

std::optional<Device> search_for_accelerator(const std::vector<DriverEntry*>& candidates) {
  const auto is_hardware = [](const Device& device) { return device.info().hardware; };
  for (DriverEntry* entry : candidates) {
    if (entry == &cpu_entry() || !entry->may_have_hardware()) continue;
    const std::vector<Device> opened = probe(*entry, is_hardware).devices;
    if (!opened.empty() && is_hardware(opened.back())) return opened.back();
  }
  return std::nullopt;
}

/// Returns the first hardware accelerator. The result is cached, and the search is repeated only if
/// it found nothing and a driver has been registered since.
std::optional<Device> first_accelerator() {
  struct Search {
    std::mutex mutex;
    std::size_t entries = 0;
    std::optional<Device> found;
  };
  static constinit ProcessLocal<Search> searches;
  Search& last = searches.get();
  const std::vector<DriverEntry*> candidates = driver_entries();
  const std::lock_guard lock(last.mutex);
  if (!last.found && last.entries < candidates.size()) {
    last.found = search_for_accelerator(candidates);
    last.entries = candidates.size();
  }
  return last.found;
}

DriverEntry& entry_for(DeviceType type) {
  if (type == DeviceType::Cpu) return cpu_entry();
  const std::optional<Device> accelerator = first_accelerator();
  return accelerator ? Internal::entry(*accelerator) : absent_gpu_entry();
}

}  // namespace

Device::Device(DeviceType type, int index) : Device(entry_for(type), index) {
  if (index < 0) fail(ErrorCode::InvalidArgument, "Device: the index ", index, " is negative");
}

Device Device::cpu() { return {cpu_entry(), 0}; }

Device Device::best() {
  const std::optional<std::string> chosen = environment_variable({"FERRY_DEVICE"});
  if (!chosen) return first_accelerator().value_or(cpu());
  try {
    return parse(*chosen);
  } catch (const Error& error) {
    fail_again(error, "FERRY_DEVICE: ", error.what());
  }
}

Device Device::parse(std::string_view text) {
  const std::string lower = trimmed_lower_case(text);
  const std::size_t colon = lower.find(':');
  const std::string name = lower.substr(0, colon);

  const std::optional<int> index =
      colon == std::string::npos ? 0 : whole_number<int>(lower.substr(colon + 1));
  if (!index) {
    fail(ErrorCode::InvalidArgument, "the device ", quote(text),
         " needs a number from 0 after the colon, as in \"cuda:0\"");
  }

  if (name == absent_gpu_entry().name()) return {DeviceType::Gpu, *index};
  std::string known = absent_gpu_entry().name();
  for (DriverEntry* entry : driver_entries()) {
    if (entry->name() == name) return {*entry, *index};
    known += ", " + entry->name();
  }
  fail(ErrorCode::InvalidArgument, "unknown device ", quote(text), "; the kinds are ", known);
}

DeviceType Device::type() const noexcept {
  return entry_ == &cpu_entry() ? DeviceType::Cpu : DeviceType::Gpu;
}

std::string Device::name() const {
  return *this == cpu() ? entry_->name() : concat(entry_->name(), ':', index_);
}

const DeviceInfo& Device::info() const { return open_device(*this).description().info; }

Stream Device::default_stream() const { return open_device(*this).default_stream(); }

void prepare(const Device& device) {
  OpenDevice& open = open_device(device);
  open.check_usable();
  open.guard([&] { open.backend().prepare(); });
}

void synchronize_context(const Device& device) {
  OpenDevice& open = open_device(device);
  open.check_usable();
  open.guard([&] { open.backend().synchronize_context(); });
}

std::vector<BackendStatus> backends() {
  std::vector<BackendStatus> statuses;
  for (DriverEntry* entry : driver_entries()) {
    statuses.push_back(probe(*entry, [](const Device&) { return false; }));
  }
  return statuses;
}

std::vector<Device> devices() {
  std::vector<Device> working;
  for (const BackendStatus& status : backends()) {
    working.insert(working.end(), status.devices.begin(), status.devices.end());
  }
  return working;
}

std::string_view simd_level() noexcept { return kernels::simd_level(); }

std::string_view simd_warning() noexcept {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Without AVX2, a build with SIMD kernels would be no faster.
  if (!__builtin_cpu_supports("avx2")) return {};
#endif
  const char* chosen = std::getenv("FERRY_SIMD");
  if (chosen != nullptr && strcasecmp(chosen, "portable") == 0) return {};
  return FERRY_SIMD_WARNING;
}

std::size_t worker_threads() { return worker_count(); }

std::string to_string(DeviceType type) { return name_of(type, {"Cpu", "Gpu"}); }

std::string to_string(EventBackend backend) {
  return name_of(backend, {"None", "Cpu", "Metal", "Cuda", "WebGpu", "Custom"});
}

std::string to_string(TimingClock clock) {
  return name_of(clock, {"Host", "Device", "ActiveTime"});
}

std::string to_string(const DeviceInfo& info) {
  return concat("DeviceInfo(", quote(info.description), ", ", info.backend, ", ", info.total_memory,
                " bytes", info.hardware ? ")" : ", software)");
}

std::string to_string(const Device& device) { return device.name(); }

std::string to_string(const BackendStatus& status) {
  return concat("BackendStatus(", status.name, ", ", status.devices.size(), " working",
                status.problem.empty() ? "" : ", ", status.problem, ')');
}

}  // namespace ferry
