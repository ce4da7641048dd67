// Memory that an engine allocates or pins by itself.

#include <map>
#include <mutex>

#include "backends/cuda/simulated_machine.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

using ForeignMemory = SimulatedMachine;

class EngineAllocator final : public DeviceAllocator {
 public:
  explicit EngineAllocator(const Device& device) : device_(device) {}

  BufferHandle allocate(std::size_t size) override {
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<void> memory = application::new_device_memory(device_, size);
    given_[memory.get()] = memory;
    return BufferHandle::cuda(memory.get(), size);
  }
  void deallocate(const BufferHandle& handle) noexcept override {
    const std::lock_guard lock(mutex_);
    EXPECT_EQ(std::erase_if(given_,
                            [&](const auto& entry) {
                              return reinterpret_cast<std::uintptr_t>(entry.first) == handle.id();
                            }),
              1);
  }
  [[nodiscard]] std::size_t held() {
    const std::lock_guard lock(mutex_);
    return given_.size();
  }

 private:
  Device device_;
  std::mutex mutex_;
  std::map<void*, std::shared_ptr<void>> given_;
};

TEST_F(ForeignMemory, BuffersLoadsAndPagersTakeTheEnginesMemory) {
  const TempFolder folder;
  const std::vector<StoredTensor> tensors = numbered_tensors(2, 3 * MiB);
  const Checkpoint checkpoint =
      Checkpoint::open(folder.write("a.safetensors", safetensors_file(tensors)));
  const auto engine = std::make_shared<EngineAllocator>(gpu());
  {
    const Stream stream(gpu());
    set_allocator(gpu(), engine);
    const Buffer buffer = buffer_of(gpu(), pattern(100));
    const Checkpoint::Arrays arrays = checkpoint.load(stream);
    const Pager pager(gpu(), {.device_budget = 4 * MiB});
    pager.add("w", checkpoint, {"1"});
    EXPECT_EQ(read(buffer), pattern(100));
    EXPECT_TRUE(same_bytes(read(arrays.at("0")), tensors[0].bytes));
    EXPECT_TRUE(same_bytes(read(pager.acquire("w", stream).view()), tensors[1].bytes));
    EXPECT_EQ(calls_to("cuMemAlloc"), engine->held());
    stream.synchronize();
    pager.synchronize();
  }
  EXPECT_TRUE(nothing_leaks());
  EXPECT_EQ(engine->held(), 0);
}

TEST_F(ForeignMemory, WhatOthersHavePinnedIsCopiedInOneCallEachWay) {
  const Stream stream(gpu());
  const Bytes bytes = pattern(9 * MiB);
  const Buffer on_device = allocate(gpu(), bytes.size());
  const auto memory = application::new_pinned_memory(gpu(), 2 * bytes.size());
  auto* const first = static_cast<std::uint8_t*>(memory.get());
  std::ranges::copy(bytes, first);
  sim::reset();
  copy(on_device, BufferView::wrap(first, bytes.size()), stream);
  copy(BufferView::wrap(first + bytes.size(), bytes.size()), on_device, stream).synchronize();
  EXPECT_TRUE(std::equal(bytes.begin(), bytes.end(), first + bytes.size()));
  EXPECT_EQ(sim::counters().copy_submissions, 2);
  EXPECT_EQ(sim::counters().pinning_calls, 0);
  EXPECT_EQ(memory_stats(gpu()).staging_bytes, 0);
}

TEST_F(ForeignMemory, WhatOthersHaveRegisteredIsCopiedDirectlyOnlyWhereThatIsValid) {
  struct Case {
    unsigned flags;
    std::size_t registered;
    int device;
    bool is_direct;
  };
  constexpr unsigned mapped = CU_MEMHOSTREGISTER_DEVICEMAP;
  for (const auto [flags, registered, device, is_direct] :
       {Case{mapped, MiB, 0, true}, Case{0, MiB, 0, true}, Case{mapped, MiB / 2, 0, false},
        Case{mapped | CU_MEMHOSTREGISTER_READ_ONLY, MiB, 0, false}, Case{mapped, MiB, 1, false},
        Case{mapped | CU_MEMHOSTREGISTER_PORTABLE, MiB, 1, true}}) {
    SCOPED_TRACE("flags " + std::to_string(flags) + " on device " + std::to_string(device));
    boot({.devices = 2});
    const application::CurrentContext context(0);
    const Buffer source = buffer_of(gpu(device), pattern(MiB));
    trim(gpu(device));
    Bytes host(MiB);
    ASSERT_EQ(cuMemHostRegister(host.data(), registered, flags), CUDA_SUCCESS);
    copy(view_of(host), source, Stream(gpu(device))).synchronize();
    EXPECT_TRUE(same_bytes(host, pattern(MiB)));
    EXPECT_EQ(memory_stats(gpu(device)).staging_bytes == 0, is_direct);
    EXPECT_EQ(sim::counters().pageable_copies, 0);
    EXPECT_EQ(cuMemHostUnregister(host.data()), CUDA_SUCCESS);
  }
}

TEST_F(ForeignMemory, AReadOnlyRegistrationServesOnlyReadOnlyPins) {
  const application::CurrentContext context(0);
  const Buffer source = buffer_of(gpu(), pattern(MiB));
  Bytes host(MiB);
  constexpr unsigned flags = CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_READ_ONLY;
  ASSERT_EQ(cuMemHostRegister(host.data(), host.size(), flags), CUDA_SUCCESS);
  {
    const PinToken writable = pin(view_of(host), gpu());
    EXPECT_FALSE(writable.is_pinned());
    copy(view_of(host), source, Stream(gpu())).synchronize();
    EXPECT_TRUE(same_bytes(host, pattern(MiB)));
  }
  {
    const void* const bytes = host.data();
    const PinToken read_only = pin(BufferView::wrap(bytes, host.size()), gpu());
    EXPECT_TRUE(read_only.is_pinned());
    EXPECT_FALSE(pin(view_of(host), gpu()).is_pinned());
  }
  EXPECT_EQ(cuMemHostUnregister(host.data()), CUDA_SUCCESS);
}

TEST_F(ForeignMemory, APinForAnotherDeviceMayBeDroppedDuringACopy) {
  boot({.devices = 2});
  Bytes host = pattern(MiB);
  const Buffer target = allocate(gpu(1), host.size());
  const Stream stream(gpu(1));
  std::optional token(pin(view_of(host), gpu(0)));
  Held held(stream);
  copy(target, view_of(host), stream);
  token.reset();
  held.release();
  EXPECT_TRUE(same_bytes(read(target), host));
}

}  // namespace
}  // namespace ferry::testing
