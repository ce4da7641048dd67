#include "test_device/test_device.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include <ferry/backend.hpp>

#include "kernels/kernels.hpp"
#include "test_device/native_stream.hpp"

namespace ferry::testing {
namespace {

using backend::Allocation;
using backend::Axis;
using backend::Region;
using backend::StridedCopy;

constexpr std::size_t largest_poisoned = std::size_t{64} << 20U;
constexpr std::size_t slab_alignment = 256;

/// The payload of the device's handles.
struct Memory {
  std::byte* bytes;
};

/// Aborts on a breach of the back-end interface. That is a bug in the library, so no test may be
/// able to catch it.
void require(bool holds, const char* rule) {
  if (holds) return;
  std::fputs((std::string("test device: ") + rule + '\n').c_str(), stderr);
  std::abort();
}

std::byte* resolve(const BufferHandle& handle, std::size_t offset, std::size_t size) {
  require(offset <= handle.size() && size <= handle.size() - offset, "a command is out of bounds");
  return handle.get<Memory>().bytes + handle.offset() + offset;
}

std::byte* resolve(Region region, std::size_t size) {
  require(size > 0, "a command is empty");
  require(region.allocation->location != MemoryLocation::Host, "a command names pageable memory");
  return resolve(region.allocation->handle, region.offset, size);
}

bool is_pinned(Region region) { return region.allocation->host != nullptr; }

class TestMarker final : public backend::Marker {
 public:
  TestMarker(Knobs& knobs, NativeStream::Point point) : knobs_(knobs), point_(std::move(point)) {}
  ~TestMarker() override { ++knobs_.calls; }

  [[nodiscard]] const NativeStream::Point& point() const { return point_; }

  void wait() override {
    if (const auto& error = point_.get().error) throw Error(*error);
  }
  std::chrono::duration<double> since(const Marker& start) const override {
    const auto time = point_.get().time - static_cast<const TestMarker&>(start).point_.get().time;
    return knobs_.clock_runs_backwards ? -time - std::chrono::seconds(1) : time;
  }

 private:
  Knobs& knobs_;
  NativeStream::Point point_;
};

class TestQueue final : public backend::Queue {
 public:
  /// With no stream, commands run at once.
  TestQueue(Knobs& knobs, std::shared_ptr<NativeStream> stream)
      : knobs_(knobs), stream_(std::move(stream)) {
    ++knobs_.queues;
  }
  ~TestQueue() override {
    ++knobs_.calls;
    --knobs_.queues;
  }

  void upload(Region dst, const std::byte* src, std::size_t size) override {
    ++knobs_.pageable_copies;
    submit_copies({{resolve(dst, size), src, size}}, true);
  }
  void download(std::byte* dst, Region src, std::size_t size) override {
    ++knobs_.pageable_copies;
    submit_copies({{dst, resolve(src, size), size}}, true);
  }
  void copy(Region dst, Region src, std::size_t size) override {
    const backend::Run run{0, 0, size};
    copy_runs(dst, src, {&run, 1});
  }
  void copy_runs(Region dst, Region src, std::span<const backend::Run> runs) override {
    std::vector<Copy> copies;
    // The runs of a batch have no guaranteed order, so they are copied last to first.
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
      copies.push_back({resolve(dst + run->dst_offset, run->size),
                        resolve(src + run->src_offset, run->size), run->size});
    }
    submit_copies(std::move(copies), is_pinned(dst) != is_pinned(src));
  }

  void fill(Region dst, std::span<const Axis> axes, std::span<const std::byte> element) override {
    const auto size = static_cast<std::size_t>(axes[0].extent) * element.size();
    submit([to = resolve(dst, size), size, value = std::vector(element.begin(), element.end())] {
      const std::int64_t width = std::ssize(value);
      const std::vector<Axis> bytes{{static_cast<std::int64_t>(size) / width, width, 0},
                                    {width, 1, 1}};
      kernels::copy_strided(to, value.data(), {DType::U8, DType::U8, bytes, {}});
    });
  }
  void copy_strided(Region dst, Region src, const StridedCopy& copy) override {
    ++knobs_.copy_submissions;
    if (is_pinned(dst) != is_pinned(src)) {
      std::size_t bytes = dtype_bits(is_pinned(dst) ? copy.dst_dtype : copy.src_dtype) / 8;
      for (const Axis& axis : copy.axes) bytes *= static_cast<std::size_t>(axis.extent);
      knobs_.link_bytes += bytes * std::max<std::size_t>(copy.rows.size(), 1);
    }
    submit([to = resolve(dst, 1), from = resolve(src, 1), copy,
            axes = std::vector(copy.axes.begin(), copy.axes.end()),
            rows = std::vector(copy.rows.begin(), copy.rows.end())] {
      kernels::copy_strided(to, from, {copy.dst_dtype, copy.src_dtype, axes, rows});
    });
  }

  void wait(const backend::Marker& marker) override {
    ++knobs_.native_waits;
    submit([point = static_cast<const TestMarker&>(marker).point()] { point.wait(); });
  }
  std::unique_ptr<backend::Marker> mark(bool /*timed*/) override {
    submit([] {});  // An empty command makes a lost device report its loss.
    return stream_ ? std::make_unique<TestMarker>(knobs_, stream_->mark()) : nullptr;
  }
  void* native_handle() override { return stream_.get(); }

 private:
  struct Copy {
    std::byte* dst;
    const std::byte* src;
    std::size_t size;
  };

  void submit_copies(std::vector<Copy> copies, bool crosses_link) {
    ++knobs_.copy_submissions;
    for (const auto& [dst, src, size] : copies) {
      require(dst + size <= src || src + size <= dst, "a copy overlaps its source");
      if (crosses_link) knobs_.link_bytes += size;
    }
    submit([&knobs = knobs_, copies = std::move(copies)] {
      const bool fails = knobs.copies_until_failure.fetch_sub(1) == 0;
      for (const auto& [dst, src, size] : copies) std::memcpy(dst, src, fails ? size / 2 : size);
      if (fails) throw Error(ErrorCode::Io, "injected copy failure");
    });
  }

  void submit(std::function<void()> command) {
    ++knobs_.calls;
    auto unless_lost = [&knobs = knobs_, command = std::move(command)] {
      if (knobs.lost) throw Error(ErrorCode::DeviceLost, "the test device was lost");
      command();
    };
    stream_ ? stream_->enqueue(std::move(unless_lost)) : unless_lost();
  }

  Knobs& knobs_;
  std::shared_ptr<NativeStream> stream_;
};

class TestBackend final : public backend::Backend {
 public:
  TestBackend(Abilities abilities, Knobs& knobs) : abilities_(abilities), knobs_(knobs) {}

  backend::Description describe() const override {
    backend::Description description{.info = {.description = "test device",
                                              .hardware = false,
                                              .total_memory = std::size_t{16} << 30U,
                                              .max_allocation = std::size_t{8} << 30U},
                                     .allocation_alignment = slab_alignment};
    if (abilities_ != Abilities::Blocking) description.execution = backend::Execution::Queued;
    if (!is_full()) return description;
    description.info.clock = TimingClock::Device;
    description.locations.push_back(MemoryLocation::HostCached);
    description.transfer = {HostTransferStorageKind::CudaPinned, MemoryLocation::HostCached, 65536};
    description.queues_wait = true;
    return description;
  }

  Allocation allocate(std::size_t size, MemoryLocation location) override {
    ++knobs_.calls;
    const bool pinned = location == MemoryLocation::HostCached;
    if (pinned) charge_pinning(size);
    ++knobs_.allocations;
    auto* bytes = static_cast<std::byte*>(std::aligned_alloc(slab_alignment, size));
    if (size <= largest_poisoned) std::memset(bytes, 0xCD, size);
    return {BufferHandle::generic(Memory{bytes}, size), location, pinned ? bytes : nullptr};
  }
  void free(const Allocation& allocation) noexcept override {
    unpin(allocation);
    std::free(allocation.handle.get<Memory>().bytes);
  }

  std::optional<Allocation> pin(std::span<std::byte> bytes, bool /*read_only*/) override {
    if (!is_full()) return std::nullopt;
    charge_pinning(bytes.size());
    return Allocation{BufferHandle::generic(Memory{bytes.data()}, bytes.size()),
                      MemoryLocation::HostCached, bytes.data()};
  }
  void unpin(const Allocation& allocation) noexcept override {
    ++knobs_.calls;
    if (allocation.host) knobs_.pinned_bytes -= allocation.handle.size();
  }

  std::unique_ptr<backend::Queue> make_queue() override {
    return std::make_unique<TestQueue>(
        knobs_, abilities_ == Abilities::Blocking ? nullptr : std::make_shared<NativeStream>());
  }
  std::unique_ptr<backend::Queue> borrow_queue(void* native_handle) override {
    if (!is_full()) return Backend::borrow_queue(native_handle);
    const std::shared_ptr<NativeStream> unowned(std::shared_ptr<void>(),
                                                static_cast<NativeStream*>(native_handle));
    return std::make_unique<TestQueue>(knobs_, unowned);
  }

  bool can_fill(Region /*dst*/, std::span<const Axis> axes, std::size_t size) const override {
    return is_full() && axes.size() == 1 && std::cmp_equal(axes[0].dst_stride, size);
  }
  bool can_copy(Region /*dst*/, Region /*src*/, const StridedCopy& /*copy*/) const override {
    return is_full();
  }
  bool reaches(const Backend& peer) const override {
    const auto* other = dynamic_cast<const TestBackend*>(&peer);
    return is_full() && other != nullptr && other->is_full();
  }

 private:
  [[nodiscard]] bool is_full() const { return abilities_ == Abilities::Full; }

  void charge_pinning(std::size_t size) {
    if (knobs_.pinned_bytes.fetch_add(size) + size <= knobs_.pinning_limit) return;
    knobs_.pinned_bytes -= size;
    throw Error(ErrorCode::OutOfMemory, "pinning was refused");
  }

  Abilities abilities_;
  Knobs& knobs_;
};

struct TestDriver final : backend::Driver {
  explicit TestDriver(Abilities its_abilities) : abilities(its_abilities) {}

  int device_count() override { return 1; }
  std::unique_ptr<backend::Backend> open(int /*index*/) override {
    return std::make_unique<TestBackend>(abilities, knobs);
  }

  Abilities abilities;
  Knobs knobs;
};

}  // namespace

TestDevice make_test_device(Abilities abilities) {
  static std::atomic<int> made = 0;
  const std::string name = "test" + std::to_string(made++);
  auto driver = std::make_unique<TestDriver>(abilities);
  Knobs& knobs = driver->knobs;
  backend::register_driver(name, std::move(driver));
  return {Device::parse(name), knobs};
}

void native_fill(void* native_stream, const BufferView& view, std::byte value) {
  std::byte* bytes = resolve(view.buffer().handle(), view.offset(), view.size());
  static_cast<NativeStream*>(native_stream)->enqueue([bytes, size = view.size(), value] {
    std::fill_n(bytes, size, value);
  });
}

}  // namespace ferry::testing
