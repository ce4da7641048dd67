#include <array>

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/cuda/numa.hpp"
#include "backends/cuda/simulated_machine.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

using CudaMemory = SimulatedMachine;
using enum HostTransferPolicy;

constexpr std::array all_locations{MemoryLocation::Device, MemoryLocation::Host,
                                   MemoryLocation::Unified, MemoryLocation::HostCached,
                                   MemoryLocation::DeviceHost};

Buffer adopt(const Device& device, const std::shared_ptr<void>& memory, std::size_t size) {
  return Buffer::adopt(device, {size, any_usage}, BufferHandle::cuda(memory.get(), size), memory);
}

TEST_F(CudaMemory, EachLocationIsTheDriversMemoryOfThatKind) {
  const auto taken_by = [this](MemoryLocation location) {
    const Buffer buffer = allocate_in(location, 2 * MiB);
    EXPECT_EQ(buffer.location(), location);
    const sim::Counters now = sim::counters();
    return std::array{now.device_bytes / buffer.size(), now.managed_bytes / buffer.size(),
                      now.pinned_bytes / buffer.size()};
  };
  using Totals = std::array<std::uint64_t, 3>;  // The pools keep what is dropped.
  EXPECT_EQ(taken_by(MemoryLocation::Host), (Totals{0, 0, 0}));
  EXPECT_EQ(taken_by(MemoryLocation::Device), (Totals{1, 0, 0}));
  EXPECT_EQ(taken_by(MemoryLocation::Unified), (Totals{1, 1, 0}));
  EXPECT_EQ(taken_by(MemoryLocation::HostCached), (Totals{1, 1, 1}));
  EXPECT_EQ(taken_by(MemoryLocation::DeviceHost), (Totals{1, 1, 2}));
  EXPECT_TRUE(nothing_leaks());
}

TEST_F(CudaMemory, CopiesGoBetweenAllLocationsOfTwoDevices) {
  const auto matrix = [](const Buffer& buffer, DType dtype) {
    return BufferView(buffer).typed(dtype).shaped({2, 2});
  };
  for (const bool peer_access : {true, false}) {
    boot({.devices = 2, .peer_access = peer_access});
    for (const MemoryLocation from : all_locations) {
      for (const MemoryLocation to : all_locations) {
        for (const int index : {0, 1}) {
          SCOPED_TRACE(to_string(from) + " to " + to_string(to) + " on " + to_string(gpu(index)));
          const Buffer source = allocate_in(from, 4);
          const Buffer same = allocate_in(to, 4, index);
          const Buffer wider = allocate_in(to, 8, index);
          Bytes values{1, 2, 3, 4};
          const Stream stream(gpu(index));
          copy(source, view_of(values), Stream(gpu()));
          copy(same, source, stream);
          EXPECT_EQ(read(same), values);
          const BufferView turned = matrix(source, DType::U8).permuted({1, 0});
          copy(matrix(same, DType::U8), turned, stream);
          EXPECT_EQ(read(same), (Bytes{1, 3, 2, 4}));
          copy(matrix(wider, DType::I16), turned, stream);
          EXPECT_EQ(values_of<std::int16_t>(wider), (std::vector<std::int16_t>{1, 3, 2, 4}));
        }
      }
    }
    EXPECT_GT(calls_to("cuMemcpyPeerAsync"), 0);
    EXPECT_EQ(calls_to("cuCtxEnablePeerAccess"), peer_access ? 1 : 0);
    EXPECT_EQ(sim::counters().pageable_copies, 0);
    EXPECT_TRUE(nothing_leaks(2));
  }
}

TEST_F(CudaMemory, TransferBuffersAreChargedByKindInStepsOf64KiB) {
  for (const auto& [policy, kind] : {std::pair(Transfer, HostTransferStorageKind::CudaPinned),
                                     std::pair(Managed, HostTransferStorageKind::CudaManaged)}) {
    const std::size_t before = host_transfer_memory_stats(kind).active_bytes;
    const HostTransferBuffer buffer({64 * 1024 + 1}, DType::U8, policy, gpu());
    EXPECT_EQ(buffer.storage_kind(), kind);
    EXPECT_EQ(buffer.capacity(), 128 * KiB);
    EXPECT_EQ(host_transfer_capacity_upper_bound(buffer.nbytes(), policy, gpu()), 128 * KiB);
    EXPECT_EQ(host_transfer_memory_stats(kind).active_bytes - before, 128 * KiB);
  }
}

TEST_F(CudaMemory, ManagedMemoryIsRefusedWhereTheHostCouldNotTouchIt) {
  for (const auto missing :
       {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS}) {
    boot({.attributes = {{missing, 0}}});
    EXPECT_TRUE(
        throws(Unsupported, [this] { HostTransferBuffer({1}, DType::U8, Managed, gpu()); }));
    EXPECT_EQ(allocate_in(MemoryLocation::Unified, 8).location(), MemoryLocation::DeviceHost);
  }
}

TEST_F(CudaMemory, ManagedMemoryStaysWithinWhatTheDeviceHasFree) {
  boot({}, {.device_memory = 16 * MiB});
  const Buffer plain = allocate(gpu(), 8 * MiB);
  const Buffer untouched = allocate_in(MemoryLocation::Unified, 6 * MiB);
  EXPECT_TRUE(throws(OutOfMemory,
                     [this] { std::ignore = allocate_in(MemoryLocation::Unified, 3 * MiB); },
                     {"room for 2097152"}));
  EXPECT_EQ(allocate_in(MemoryLocation::Unified, 2 * MiB).size(), 2 * MiB);
}

TEST_F(CudaMemory, PinnedMemoryIsRegisteredOnHugePageBoundaries) {
  const HostTransferBuffer buffer = pinned(Bytes(3 * MiB));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.as_bytes().data()) % (2 * MiB), 0);
  EXPECT_EQ(calls_to("cuMemHostRegister"), 1);
  EXPECT_EQ(calls_to("cuMemHostAlloc"), 0);
}

TEST_F(CudaMemory, PinnedMemoryComesFromTheDriverIfItWillNotRegister) {
  for (const bool says_so : {true, false}) {
    boot({.attributes = {{CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, says_so ? 0 : 1}}});
    sim::fail_call({CUDA_ERROR_NOT_PERMITTED, "cuMemHostRegister", 1, true});
    EXPECT_EQ(read(buffer_of(gpu(), pattern(100))), pattern(100));
    EXPECT_GT(calls_to("cuMemHostAlloc"), 0);
    EXPECT_EQ(sim::counters().pageable_copies, 0);
    EXPECT_TRUE(nothing_leaks());
  }
}

TEST_F(CudaMemory, AdoptedPointersAreClassified) {
  const Stream stream(gpu());
  const std::array memories{
      std::pair(application::new_device_memory(gpu(), 64), MemoryLocation::Device),
      std::pair(application::new_managed_memory(gpu(), 64), MemoryLocation::Unified),
      std::pair(application::new_pinned_memory(gpu(), 64), MemoryLocation::HostCached)};
  for (const auto& [memory, location] : memories) {
    const Buffer adopted = adopt(gpu(), memory, 64);
    EXPECT_EQ(adopted.location(), location);
    copy(adopted, buffer_of(gpu(), pattern(64)), stream);
    EXPECT_EQ(read(adopted), pattern(64));
  }
}

TEST_F(CudaMemory, AdoptionRefusesWhatTheDeviceCannotUse) {
  boot({.devices = 2});
  const Stream opened(gpu(1));
  const auto memory = application::new_device_memory(gpu(1), 64);
  EXPECT_TRUE(throws(DeviceMismatch, [&] { adopt(gpu(0), memory, 64); }, {"cuda:1", "cuda:0"}));
  EXPECT_TRUE(throws(OutOfRange, [&] { adopt(gpu(1), memory, 65); }, {"64", "65"}));
  EXPECT_TRUE(throws(InvalidArgument, [&] { adopt(gpu(), std::make_shared<int>(), 4); }, {"wrap"}));
}

TEST_F(CudaMemory, APinLetsTheUsersMemorySkipStaging) {
  Bytes host = pattern(100'001);
  const Buffer on_device = allocate(gpu(), host.size());
  {
    const PinToken token = pin(view_of(host), gpu());
    EXPECT_TRUE(token.is_pinned());
    copy(on_device, view_of(host), Stream(gpu())).synchronize();
    EXPECT_EQ(sim::counters().pinned_bytes, host.size());
    EXPECT_EQ(sim::counters().pageable_copies, 0);
  }
  EXPECT_EQ(sim::counters().pinned_bytes, 0);
  EXPECT_TRUE(same_bytes(read(on_device), host));
}

TEST_F(CudaMemory, DevicesShareAPinUntilTheLastLetsGo) {
  boot({.devices = 2});
  Bytes host = pattern(10'000);
  std::optional first(pin(view_of(host), gpu(0)));
  std::optional second(pin(view_of(host), gpu(1)));
  first.reset();
  EXPECT_TRUE(second->is_pinned());
  EXPECT_EQ(sim::counters().pinned_bytes, host.size());
  second.reset();
  EXPECT_TRUE(nothing_leaks(2));
}

TEST_F(CudaMemory, APinNeverReleasesAnotherOwnersPinning) {
  const Stream stream(gpu());
  const auto memory = application::new_pinned_memory(gpu(), 4096);
  EXPECT_TRUE(pin(BufferView::wrap(memory.get(), 4096), gpu()).is_pinned());
  EXPECT_EQ(calls_to("cuMemHostUnregister"), 0);
}

TEST_F(CudaMemory, PartlyPinnedMemoryIsStaged) {
  Bytes host = pattern(40'000);
  const PinToken part = pin(BufferView::wrap(host.data(), 10'000), gpu());
  EXPECT_FALSE(pin(view_of(host), gpu()).is_pinned());
  const Buffer on_device = allocate(gpu(), host.size());
  copy(on_device, view_of(host), Stream(gpu()));
  EXPECT_TRUE(same_bytes(read(on_device), host));
}

TEST_F(CudaMemory, AReadOnlyMappingIsPinnedWhereTheDeviceAllows) {
  void* const mapping = mmap(nullptr, MiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (const int allowed : {0, 1}) {
    boot({.attributes = {{CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, allowed}}});
    const BufferView zeros = BufferView::wrap(static_cast<const void*>(mapping), MiB);
    const PinToken token = pin(zeros, gpu());
    EXPECT_EQ(token.is_pinned(), allowed == 1);
    const Buffer on_device = allocate(gpu(), MiB);
    copy(on_device, zeros, Stream(gpu()));
    EXPECT_TRUE(same_bytes(read(on_device), Bytes(MiB)));
  }
  munmap(mapping, MiB);
}

TEST_F(CudaMemory, APinBeyondTheLimitThrows) {
  boot({}, {.pinned_memory = 1000});
  Bytes host(1001);
  EXPECT_TRUE(throws(OutOfMemory, [&] { std::ignore = pin(view_of(host), gpu()); }, {"1001"}));
  EXPECT_TRUE(pin(BufferView::wrap(host.data(), 1000), gpu()).is_pinned());
}

TEST(Numa, TheNodeOfADeviceIsReadFromSysfs) {
  const TempFolder root;
  root.write("sys/bus/pci/devices/0000:a0:00.0/numa_node", "3\n");
  root.write("sys/bus/pci/devices/0000:b0:00.0/numa_node", "-1\n");
  EXPECT_EQ(cuda::numa_node_of_pci_device("0000:A0:00.0", root.path()), 3);
  EXPECT_EQ(cuda::numa_node_of_pci_device("0000:B0:00.0", root.path()), -1);
  EXPECT_EQ(cuda::numa_node_of_pci_device("0000:C0:00.0", root.path()), -1);
}

TEST_F(CudaMemory, PinnedMemoryPrefersTheDevicesNode) {
  boot({.attributes = {{CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 0}}});
  const HostTransferBuffer buffer = pinned(Bytes(8));
  int policy = -1;
  if (syscall(SYS_get_mempolicy, &policy, nullptr, 0, buffer.as_bytes().data(), MPOL_F_ADDR) != 0) {
    GTEST_SKIP() << "skipped: this system does not allow memory policies";
  }
  EXPECT_EQ(policy, MPOL_PREFERRED);
}

}  // namespace
}  // namespace ferry::testing
