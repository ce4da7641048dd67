// Devices, and the objects that they make: buffers, libraries, pipelines, fences and events.

#include <sys/mman.h>

#include "metal_double/objects.hpp"

namespace ferry::metal_double {
namespace {

constexpr std::size_t page_size = 16384;  // As on Apple silicon.

// MTLResourceOptions has the CPU's cache mode in bits 0-3, then storage, then hazard tracking.
constexpr std::size_t storage_mode_of(std::size_t options) { return options >> 4U & 0xFU; }
constexpr std::size_t tracking_mode_of(std::size_t options) { return options >> 8U; }
constexpr std::size_t shared_storage = 0;
constexpr std::size_t private_storage = 2;
constexpr std::size_t untracked = 1;

constexpr std::ptrdiff_t compile_failure = 3;

std::vector<Device*>& plugged_in() {
  static auto* const devices = new std::vector<Device*>;
  return *devices;
}

const Methods& no_methods() {
  static const Methods& table = method_table({});
  return table;
}

struct Function final : Child {
  Function(Device& its_device, Shader its_shader) : Child(its_device), shader(its_shader) {}
  const Methods& methods() const override { return no_methods(); }

  const Shader shader;
};

struct Library final : Child {
  using Child::Child;
  const Methods& methods() const override {
    static const Methods& table =
        method_table({{"newFunctionWithName:", method<&Library::new_function>()}});
    return table;
  }
  Object* new_function(Object* name) {
    const Shader shader = find_shader(text_of(name));
    return shader ? new Function(*device, shader) : nullptr;
  }
};

}  // namespace

const Methods& Device::methods() const {
  static const Methods& table = method_table(
      {{"name", method<&Device::name>()},
       {"registryID", method<&Device::registry_id>()},
       {"hasUnifiedMemory", method<&Device::unified_memory>()},
       {"maxBufferLength", method<&Device::max_buffer_length>()},
       {"recommendedMaxWorkingSetSize", method<&Device::working_set_size>()},
       {"newBufferWithLength:options:", method<&Device::new_buffer>()},
       {"newCommandQueue", method<&Device::make<CommandQueue>>()},
       {"newFence", method<&Device::make<Fence>>()},
       {"newSharedEvent", method<&Device::new_shared_event>()},
       {"newLibraryWithSource:options:error:", method<&Device::new_library>()},
       {"newComputePipelineStateWithFunction:error:", method<&Device::new_pipeline>()}});
  return table;
}

Object* Device::name() { return make_string(gpu.name); }

Object* Device::new_buffer(std::size_t length, std::size_t options) {
  require(length > 0 && length <= max_buffer_length, "a buffer's length is out of range");
  require(storage_mode_of(options) <= private_storage && tracking_mode_of(options) <= 2 &&
              (options & 0xFU) <= 1,
          "a buffer's options are invalid");
  const bool shared = storage_mode_of(options) == shared_storage;
  return shared && length > gpu.largest_shared_buffer ? nullptr
                                                      : new Buffer(*this, length, options);
}

Object* Device::new_shared_event() { return gpu.has_shared_events ? make<SharedEvent>() : nullptr; }

Object* Device::new_library(Object* source, Object* options, Object** error) {
  require(options == nullptr, "compile options are not simulated");
  if (gpu.compiles && is_known_source(text_of(source))) return make<Library>();
  if (error) *error = make_error(compile_failure, "program_source:1:1: error: not simulated");
  return nullptr;
}

Object* Device::new_pipeline(Object* function, Object** /*error*/) {
  require(as<Function>(function).device == this, "an object of another device was used");
  return new Pipeline(*this, as<Function>(function).shader);
}

Buffer::Buffer(Device& its_device, std::size_t its_length, std::size_t options)
    : Child(its_device),
      length(its_length),
      storage_mode(storage_mode_of(options)),
      tracked(tracking_mode_of(options) != untracked),
      mapping(mmap(nullptr, length + page_size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      bytes(static_cast<std::byte*>(mapping) +
            -reinterpret_cast<std::uintptr_t>(mapping) % page_size),
      contents(storage_mode == private_storage ? nullptr : bytes) {
  require(mapping != MAP_FAILED, "the host has no memory for a buffer");
}

const Methods& Buffer::methods() const {
  static const Methods& table = method_table({{"device", method<&Buffer::device>()},
                                              {"length", method<&Buffer::length>()},
                                              {"storageMode", method<&Buffer::storage_mode>()},
                                              {"contents", method<&Buffer::contents>()}});
  return table;
}

void Buffer::dealloc() { munmap(mapping, length + page_size); }

const Methods& Fence::methods() const { return no_methods(); }

const Methods& SharedEvent::methods() const {
  static const Methods& table =
      method_table({{"signaledValue", method<&SharedEvent::value>()},
                    {"setSignaledValue:", method<&SharedEvent::set_value>()}});
  return table;
}

void SharedEvent::set_value(std::uint64_t higher) {
  require(higher >= value, "an event's value was lowered");
  value = higher;
  wake_all();
}

const Methods& Pipeline::methods() const {
  static const Methods& table =
      method_table({{"maxTotalThreadsPerThreadgroup", method<&Pipeline::max_threads>()}});
  return table;
}

std::vector<void*> set_gpus(const std::vector<Gpu>& gpus) {
  const std::lock_guard lock(global_lock());
  static std::uint64_t last_id = 0;
  plugged_in().clear();
  for (const Gpu& gpu : gpus) plugged_in().push_back(new Device(gpu, ++last_id));
  return {plugged_in().begin(), plugged_in().end()};
}

extern "C" void* MTLCopyAllDevices() {
  const std::lock_guard lock(global_lock());
  std::vector<Object*> listed;
  for (Device* device : plugged_in()) {
    if (device->gpu.listed) listed.push_back(device);
  }
  return new_array(listed);
}

extern "C" void* MTLCreateSystemDefaultDevice() {
  const std::lock_guard lock(global_lock());
  return plugged_in().empty() ? nullptr : plugged_in().front()->retain();
}

}  // namespace ferry::metal_double
