#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <variant>

#include "metal_double/runtime.hpp"

/// The Metal objects that more than one file of the stand-in looks into.
namespace ferry::metal_double {

struct Device final : Object {
  Device(Gpu its_gpu, std::uint64_t its_id) : gpu(std::move(its_gpu)), registry_id(its_id) {}
  const Methods& methods() const override;

  Object* name();
  Object* new_buffer(std::size_t length, std::size_t options);
  Object* new_shared_event();
  Object* new_library(Object* source, Object* options, Object** error);
  Object* new_pipeline(Object* function, Object** error);
  template <class T>
  Object* make() {
    return new T(*this);
  }

  const Gpu gpu;
  const std::uint64_t registry_id;
  const bool unified_memory = gpu.unified_memory;
  const std::size_t max_buffer_length = gpu.max_buffer_length;
  const std::uint64_t working_set_size = std::uint64_t{16} << 30U;
  bool revoked = false;
};

/// Something that a device has made, and that only that device may use.
struct Child : Object {
  explicit Child(Device& its_device) : device(&hold(its_device)) {}

  template <class T>
  T& sibling(Object* object) const {
    T& typed = as<T>(object);
    require(typed.device == device, "an object of another device was used");
    return typed;
  }

  Device* const device;
};

struct Buffer final : Child {
  Buffer(Device& its_device, std::size_t its_length, std::size_t options);
  const Methods& methods() const override;
  void dealloc() override;

  const std::size_t length;
  const std::size_t storage_mode;
  const bool tracked;
  void* const mapping;
  std::byte* const bytes;
  void* const contents;
};

struct Fence final : Child {
  using Child::Child;
  const Methods& methods() const override;
};

struct SharedEvent final : Child {
  using Child::Child;
  const Methods& methods() const override;
  void set_value(std::uint64_t higher);

  std::uint64_t value = 0;
};

/// Bytes of a buffer.
struct Extent {
  Buffer* buffer = nullptr;
  std::size_t offset = 0;
  std::size_t size = 0;

  [[nodiscard]] std::byte* bytes() const { return buffer->bytes + offset; }
  [[nodiscard]] bool overlaps(const Extent& other) const {
    return buffer == other.buffer && offset < other.offset + other.size &&
           other.offset < offset + size;
  }
};

/// One blit or dispatch. A fill reads nothing.
struct Operation {
  Extent written;
  Extent read;
  std::function<void()> run;
};

/// A compute function's argument table. An entry is a buffer from an offset on, or plain bytes.
using Binding = std::variant<Extent, std::vector<std::byte>>;
using Bindings = std::map<std::size_t, Binding>;

/// A function of the library's kernels.metal, which the stand-in has as C++.
using Shader = Operation (*)(const Bindings& bindings, std::size_t threads);

/// Returns the shader of that name, or null if there is none.
Shader find_shader(std::string_view name);
bool is_known_source(std::string_view source);

struct Pipeline final : Child {
  Pipeline(Device& its_device, Shader its_shader) : Child(its_device), shader(its_shader) {}
  const Methods& methods() const override;

  const Shader shader;
  const std::size_t max_threads = 192;  // It may be any multiple of the execution width.
};

struct Pass {
  std::vector<Operation> operations;
  const Fence* waits_for = nullptr;
  const Fence* updates = nullptr;
};

struct Signal {
  SharedEvent* event;
  std::uint64_t value;
};

struct Wait {
  SharedEvent* event;
  std::uint64_t value;
};

struct CommandQueue;

struct CommandBuffer final : Child {
  /// Values of `MTLCommandBufferStatus`.
  static constexpr std::size_t not_enqueued = 0, committed = 2, completed = 4, failed = 5;

  explicit CommandBuffer(CommandQueue& its_queue);
  const Methods& methods() const override;
  void dealloc() override;
  using Object::hold;

  template <class Encoder>
  Object* make_encoder();
  template <class Command>
  void encode_event(Object* event, std::uint64_t value);
  void commit();
  void wait_until_completed();
  void check_open() const;

  CommandQueue* const queue;
  std::deque<std::variant<Pass, Signal, Wait>> commands;  ///< The commands that have not run yet.
  std::vector<Wait> passed_waits;
  std::optional<Fault> fault;
  std::size_t position = 0;  ///< The buffer's place among those committed to its queue.
  bool encoding = false;
  std::size_t status = not_enqueued;
  Object* error = nullptr;
  double start_time = 0;
  double end_time = 0;
};

struct CommandQueue final : Child {
  static constexpr std::size_t most_unfinished = 64;

  /// A pass that has run, but that a real GPU might still be running.
  struct Unordered {
    const CommandBuffer* owner;
    Pass pass;
    Signal covered_by{};
  };

  using Child::Child;
  const Methods& methods() const override;
  Object* command_buffer();

  std::size_t unfinished = 0;
  std::size_t commits = 0;
  std::deque<CommandBuffer*> committed;
  std::vector<Unordered> unordered;
};

/// Hands a committed command buffer to the GPU.
void schedule(CommandBuffer& buffer);

/// Runs only as much work as `done` needs to become true, and blocks while nothing can run.
void run_until(CommandQueue& queue, const std::function<bool()>& done);

/// Tells blocked threads that something has changed.
void wake_all();

}  // namespace ferry::metal_double
