#include "cuda_sim/driver/driver.hpp"

#include <climits>
#include <utility>

#include "cuda_sim/driver/violations.hpp"

namespace ferry::sim {

Driver::Driver(Profile machine, const Behaviour& initial) : profile(std::move(machine)) {
  set_behaviour(initial);
}

void Driver::set_behaviour(const Behaviour& next) {
  behaviour = next;
  scheduler.random = Random(next.seed);
  violation_log().seed = next.seed;
}

std::optional<int> Driver::attribute(CUdevice_attribute which, const Context& context) const {
  if (const auto given = profile.attributes.find(which); given != profile.attributes.end()) {
    return given->second;
  }
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
      return 0;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
    // A small count keeps the grids that scale with it small.
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 2;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return 8;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return INT_MAX;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return 0xa0 + context.slot;
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID:
      return profile.driver_version >= 12020 ? std::optional(-1) : std::nullopt;
    default:
      return std::nullopt;
  }
}

void Driver::release(const std::shared_ptr<Allocation>& allocation, std::string_view function) {
  if (const Operation* user = Hazards::user_of(*allocation)) {
    violation_log().add(Rule::InUse, function,
                        text("the memory at ", hex(allocation->base), " is used by a ",
                             user->function, " that is not known to have finished"));
  }
  memory.release(allocation);
}

void Driver::clear(Context& context) {
  for (const auto& allocation : memory.allocations()) {
    if (allocation->context == &context) release(allocation, "cuDevicePrimaryCtxRelease");
  }
  scheduler.abandon(context);
  for (const auto& [handle, stream] : std::map(scheduler.streams())) {
    if (stream->context != &context) continue;
    capturing.erase(handle);
    scheduler.destroy(*stream);
  }
  std::erase_if(events, [&](const auto& entry) { return entry.second->context == &context; });
  std::erase_if(modules, [&](const auto& entry) { return entry.second.context == &context; });
  for (auto& [key, thread] : threads) thread.own_streams.erase(&context);
  for (Context& other : contexts) other.peers.erase(&context);
  context.peers.clear();
}

std::vector<std::string> Driver::holdings() const {
  std::vector<std::string> held;
  const auto note = [&held](const Context* owner, const std::string& what) {
    if (owner->loss == CUDA_SUCCESS) held.push_back(text(what, " on device ", owner->ordinal));
  };
  for (const auto& allocation : memory.allocations()) {
    const bool registered = allocation->kind == MemoryKind::Registered;
    note(allocation->context, text(registered ? "a registration" : "an allocation", " of ",
                                   allocation->size, " bytes at ", hex(allocation->base)));
  }
  for (const auto& [handle, stream] : scheduler.streams()) {
    if (stream->kind == Stream::Kind::Created && !stream->destroyed)
      note(stream->context, "a stream");
  }
  for (const auto& [handle, event] : events) note(event->context, "an event");
  for (const auto& [handle, module] : modules) note(module.context, "a module");
  for (const Context& context : contexts) {
    if (context.retains > 0) note(&context, text(context.retains, " retains of the context"));
  }
  return held;
}

void Driver::report_leaks() const {
  for (const std::string& held : holdings()) violation_log().add(Rule::Leak, "teardown", held);
  for (const auto& [key, thread] : threads) report_pushed_contexts(thread, "teardown");
}

void report_pushed_contexts(const ThreadState& thread, std::string_view occasion) {
  for (const auto& [context, pushed] : thread.stack) {
    if (!pushed) continue;
    violation_log().add(Rule::Restore, occasion,
                        text("the context of device ", context->ordinal, " was never popped"));
  }
}

}  // namespace ferry::sim
