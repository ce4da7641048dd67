// Finding the driver, and living beside an application that uses CUDA too.

#include <cstdlib>
#include <thread>

#include <gmock/gmock.h>

#include "backends/cuda/simulated_machine.hpp"

namespace ferry::testing {
namespace {

using Driver = SimulatedMachine;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

void transfer_both_ways(const Device& device) {
  const Stream stream(device);
  const Array array = Array::from_host(std::vector{1, 2, 3, 4}, {2, 2}, stream);
  array.eval();
  EXPECT_EQ(array.transpose({1, 0}, stream).to_vector<int>(), (std::vector{1, 3, 2, 4}));
  static_cast<void>(stream.timed([] {}).elapsed());
}

TEST_F(Driver, SaysWhyThereIsNoDevice) {
  const std::vector<std::pair<sim::Profile, const char*>> machines{
      {{.stub = true}, "stubs folder"},
      {{.driver_version = 11080}, "CUDA 11.8 but 12.0 is needed"},
      {{.devices = 0}, "sees no GPU"},
      {{.visible_devices = ""}, "CUDA_VISIBLE_DEVICES"},
      {{.init_result = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH}, "reboot"},
      {{.init_result = CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE}, "cuda-compat"},
      {{.attributes = {{CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 0}}}, "unified addressing"}};
  for (const auto& [profile, reason] : machines) {
    boot(profile);
    EXPECT_TRUE(throws(NoDevice, [this] { Stream{gpu()}; }, {reason}));
    EXPECT_EQ(read(buffer_of(Device::cpu(), {1, 2})), (Bytes{1, 2}));
  }
}

TEST_F(Driver, IsNotCalledUntilADeviceIsUsed) {
  const Device named = gpu();
  transfer_both_ways(Device::cpu());
  EXPECT_EQ(sim::counters().calls, 0);
  EXPECT_EQ(named.info().backend, EventBackend::Cuda);
  EXPECT_EQ(calls_to("cuInit"), 1);
}

TEST_F(Driver, RetainsOnlyTheDevicesThatAreUsed) {
  boot({.devices = 2});
  transfer_both_ways(gpu(1));
  unsigned flags = 0;
  int active = -1;
  cuDevicePrimaryCtxGetState(0, &flags, &active);
  EXPECT_EQ(active, 0);
}

TEST_F(Driver, LeavesTheCallersContextCurrent) {
  boot({.devices = 2});
  sim::check_restores_thread([this] { transfer_both_ways(gpu()); });
  EXPECT_EQ(current_context(), nullptr);

  const application::CurrentContext other(1);
  sim::check_restores_thread([this] {
    transfer_both_ways(gpu());
    trim(gpu());
  });
  EXPECT_EQ(current_context(), other.handle());
}

TEST_F(Driver, LaunchesInThePrimaryContext) {
  CUcontext seen = nullptr;
  Stream(gpu()).launch({}, {}, [&](void* /*stream*/) { seen = current_context(); }).synchronize();
  EXPECT_EQ(seen, application::CurrentContext(0).handle());
}

TEST_F(Driver, LoadsItsKernelsOnTheOldestDriver) {
  FERRY_REQUIRE_PTX();
  boot({.driver_version = 12000});
  transfer_both_ways(gpu());
  EXPECT_EQ(gpu().info().description, "Simulated GPU 0");
  EXPECT_GT(sim::counters().kernel_launches, 0);
}

TEST_F(Driver, WorksWithoutKernelsAndSaysWhy) {
  const char* const too_new = ".version 99.0 .target sm_75";
  for (const auto& [ptx, reason] :
       {std::pair(cuda::Ptx{}, "without nvcc"),
        std::pair(cuda::Ptx{too_new, too_new, too_new, too_new}, "PTX_VERSION")}) {
    boot({}, {}, ptx);
    transfer_both_ways(gpu());
    EXPECT_TRUE(throws(Unsupported, [this] { prepare(gpu()); }, {reason}));
    EXPECT_EQ(sim::counters().kernel_launches, 0);
  }
  FERRY_REQUIRE_PTX();
  boot({.attributes = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 7}}});
  EXPECT_THAT(gpu().info().description, HasSubstr("no kernels: they need compute capability 7.5"));
}

TEST_F(Driver, ListsDevicesWithoutAContext) {
  boot({.devices = 2});
  for (const int index : {0, 1}) EXPECT_EQ(gpu(index).info().total_memory, 16384 * MiB);
  EXPECT_EQ(calls_to("cuDevicePrimaryCtxRetain"), 0);
}

TEST_F(Driver, DoesNotKeepAnExclusiveDeviceThatItOnlyListed) {
  boot({.attributes = {{CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_EXCLUSIVE_PROCESS}}});
  EXPECT_EQ(gpu().info().backend, EventBackend::Cuda);
  EXPECT_EQ(sim::holdings(), std::vector<std::string>());
  transfer_both_ways(gpu());

  boot({.attributes = {{CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_PROHIBITED}}});
  EXPECT_TRUE(
      throws(NoDevice, [this] { std::ignore = gpu().info(); }, {"cuDevicePrimaryCtxRetain"}));
}

TEST_F(Driver, CompilesOnlyTheKernelsThatAreUsed) {
  FERRY_REQUIRE_PTX();
  const Buffer buffer = buffer_of(gpu(), pattern(64));
  fill(buffer, 1.5F, Stream(gpu())).synchronize();
  EXPECT_EQ(calls_to("cuModuleLoadData"), 0);
  transfer_both_ways(gpu());
  EXPECT_EQ(calls_to("cuModuleLoadData"), 1);
  prepare(gpu());
  prepare(gpu());
  EXPECT_EQ(calls_to("cuModuleLoadData"), 4);
}

TEST_F(Driver, WaitsForTheWorkOfAStreamThatIsGone) {
  const Buffer buffer = allocate(gpu(), 64);
  application::fill(application::new_stream(gpu()).get(), buffer, std::byte{7});
  synchronize_context(gpu());
  // If the read could begin before the fill had ended, the simulator would report a race.
  EXPECT_EQ(read(buffer), Bytes(64, 7));
  EXPECT_TRUE(throws(Unsupported, [] { synchronize_context(Device::cpu()); }));
}

TEST_F(Driver, DoesNotBreakAGraphCapture) {
  const application::CurrentContext context(0);
  const auto owner = application::new_stream(gpu());
  auto* const capturing = static_cast<CUstream>(owner.get());
  const Buffer buffer = allocate(gpu(), 8);
  const Stream borrowed = Stream::borrow(gpu(), capturing);

  ASSERT_EQ(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  transfer_both_ways(gpu());
  std::thread([this] { transfer_both_ways(gpu()); }).join();
  EXPECT_TRUE(throws(InvalidState, [&] { std::ignore = Stream::borrow(gpu(), capturing); }));
  EXPECT_TRUE(fails(fill(buffer, 0, borrowed), InvalidState, {"captured"}));
  CUgraph graph = nullptr;
  ASSERT_EQ(cuStreamEndCapture(capturing, &graph), CUDA_SUCCESS);

  borrowed.recover();
  fill(buffer, 0, borrowed).synchronize();
}

TEST_F(Driver, BorrowsTheLegacyStream) {
  const Buffer buffer = allocate(gpu(), 64 * KiB);
  const Stream legacy = Stream::borrow(gpu(), nullptr);
  EXPECT_EQ(legacy.native_handle(), CU_STREAM_LEGACY);
  application::fill(nullptr, buffer, std::byte{7});

  // Rows this long would normally be copied in a batch, which the legacy stream does not accept.
  const HostTransferBuffer rows({3, 32 * KiB}, DType::U8, HostTransferPolicy::Transfer, gpu());
  gather(rows, BufferView(buffer).typed(DType::U8).shaped({2, 32 * KiB}), {1, 0, 0}, legacy);
  EXPECT_TRUE(same_bytes(read(rows), Bytes(96 * KiB, 7)));
}

TEST_F(Driver, RefusesStreamsThatItCannotOrder) {
  boot({.devices = 2});
  const Stream elsewhere(gpu(1));
  const auto borrow = [this](void* handle) {
    return [this, handle] { std::ignore = Stream::borrow(gpu(), handle); };
  };
  EXPECT_TRUE(throws(DeviceMismatch, borrow(elsewhere.native_handle())));
  EXPECT_TRUE(throws(Unsupported, borrow(CU_STREAM_PER_THREAD), {"per-thread"}));
}

TEST_F(Driver, OrdersStreamsOnTheDevice) {
  const Stream first(gpu());
  const Stream second(gpu());
  const Buffer buffer = allocate(gpu(), 8);
  Held held(first);
  fill(buffer, std::uint8_t{1}, first);
  fill({buffer, 0, 4}, std::uint8_t{2}, second);
  // Both fills reach the device while the first stream is held, so the host did not wait for the
  // first fill.
  sim::wait_until([](const sim::Counters& counters) { return counters.operations == 2; });
  held.release();
  EXPECT_EQ(read(buffer), (Bytes{2, 2, 2, 2, 1, 1, 1, 1}));
}

TEST_F(Driver, AStickyErrorEndsAWaitAndLosesEveryDevice) {
  boot({.devices = 2});
  const Buffer first = allocate(gpu(0), 8);
  const Buffer second = allocate(gpu(1), 8);
  const Stream blocked(gpu(1));
  const Held held(blocked);
  const Event waiting = fill(second, 0, blocked);
  sim::wait_until([](const sim::Counters& counters) { return counters.blocked_threads == 1; });

  sim::fail_operation({.error = CUDA_ERROR_ILLEGAL_ADDRESS});
  EXPECT_TRUE(fails(fill(first, 0, Stream(gpu(0))), DeviceLost, {"CUDA_ERROR_ILLEGAL_ADDRESS"}));
  EXPECT_TRUE(fails(waiting, DeviceLost));
  EXPECT_TRUE(throws(DeviceLost, [this] { allocate(gpu(0), 8); }));
  transfer_both_ways(Device::cpu());
}

TEST_F(Driver, IsLeftAloneOnceTheProcessExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_busy = [this](bool stalled) {
    // Made before the driver is initialised, so destroyed after it has shut down.
    static std::vector<Buffer> outliving;
    static std::vector<Stream> streams;
    const Stream& stream = streams.emplace_back(gpu());
    set_memory_limit(gpu(), 64 * MiB);
    outliving = {allocate(gpu(), MiB), allocate_in(MemoryLocation::HostCached, MiB)};
    // With no room for a cache, dropping the buffer would free its memory at once.
    set_memory_limit(gpu(), 0);
    if (stalled) sim::hold(static_cast<CUstream>(stream.native_handle()));
    for (int i = 0; i < 100; ++i) copy(outliving[0], outliving[1], stream);
    std::exit(0);
  };
  EXPECT_EXIT(exit_while_busy(false), ExitedWithCode(0), "^$");
  EXPECT_EXIT(exit_while_busy(true), ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace ferry::testing
