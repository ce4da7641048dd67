#include <cstdlib>
#include <latch>
#include <thread>
#include <unordered_set>

#include <ferry/backend.hpp>

#include "backends/cpu/cpu_backend.hpp"
#include "support/support.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

using enum ErrorCode;

TEST(Devices, NamesAreReadAsPeopleTypeThem) {
  for (const char* name : {"cpu", "CPU", "cpu:0", " Cpu\n"})
    EXPECT_EQ(Device::parse(name), Device::cpu());
  EXPECT_EQ(Device(DeviceType::Cpu), Device::cpu());
  EXPECT_EQ(Device::parse("gpu:1"), Device(DeviceType::Gpu, 1));
  const Device third = Device::parse("WebGPU:2");
  EXPECT_EQ(third.type(), DeviceType::Gpu);
  EXPECT_EQ(third.index(), 2);
  EXPECT_EQ(third.name(), "webgpu:2");
  EXPECT_EQ((std::unordered_set{Device::parse("metal"), Device::parse("metal:0"), third}).size(),
            2);
}

TEST(Devices, ABadNameIsRefusedWithTheChoices) {
  for (const char* name :
       {"", ":0", "cuda:", "cuda:-1", "cuda:-0", "cuda:1x", "cuda:99999999999"}) {
    EXPECT_TRUE(throws(InvalidArgument, [&] { static_cast<void>(Device::parse(name)); })) << name;
  }
  EXPECT_TRUE(
      throws(InvalidArgument, [] { static_cast<void>(Device::parse("tpu")); }, {"tpu", "cuda"}));
  EXPECT_TRUE(throws(InvalidArgument, [] { Device(DeviceType::Cpu, -1); }));
}

TEST(Devices, AnAbsentOneCanBeNamedButNotUsed) {
  for (const Device& absent :
       {Device::parse("cuda:99"), Device(DeviceType::Gpu, 99), Device(DeviceType::Cpu, 1)}) {
    EXPECT_TRUE(throws(NoDevice, [&] { Stream{absent}; }, {absent.name()}));
    EXPECT_TRUE(throws(NoDevice, [&] { static_cast<void>(absent.info()); }));
    EXPECT_TRUE(throws(NoDevice, [&] { allocate(absent, 1); }));
  }
}

TEST(Devices, OneThatIsSlowToOpenHoldsUpNoOther) {
  struct Opening final : backend::Driver {
    int device_count() override { return 2; }
    std::unique_ptr<backend::Backend> open(int index) override {
      if (index == 1) {
        began.count_down();
        may_end.wait();
      }
      return cpu_driver->open(0);
    }
    std::unique_ptr<backend::Driver> cpu_driver = detail::make_cpu_driver();
    std::latch began{1};
    std::latch may_end{1};
  };
  auto owner = std::make_unique<Opening>();
  Opening& driver = *owner;
  backend::register_driver("slow", std::move(owner));
  const Stream first(Device::parse("slow:0"));
  const std::jthread opener([] { Stream{Device::parse("slow:1")}; });
  driver.began.wait();
  EXPECT_EQ(allocate(first.device(), 8).size(), 8);
  driver.may_end.count_down();
}

TEST(Devices, OneThatWillNotOpenKeepsItsCause) {
  struct Broken final : backend::Driver {
    int device_count() override { return 1; }
    std::unique_ptr<backend::Backend> open(int /*index*/) override {
      throw std::runtime_error("the cable is loose");
    }
  };
  backend::register_driver("broken", std::make_unique<Broken>());
  EXPECT_TRUE(throws(NoDevice, [] { Stream{Device::parse("broken")}; }, {"broken:0", "cable"}));
  const BackendStatus status = backends().back();
  EXPECT_TRUE(status.devices.empty());
  EXPECT_NE(status.problem.find("cable"), std::string::npos);
  for (const char* name : {"broken", "gpu", "Upper", "a:b", ""}) {
    EXPECT_TRUE(throws(InvalidArgument,
                       [&] { backend::register_driver(name, std::make_unique<Broken>()); }));
  }
}

TEST(Devices, TheBestIsHardwareUnlessTheEnvironmentSaysOtherwise) {
  const Device simulated = make_test_device(Abilities::Bare).device;
  unsetenv("FERRY_DEVICE");
  EXPECT_TRUE(Device::best().info().hardware);
  setenv("FERRY_DEVICE", simulated.name().c_str(), 1);
  EXPECT_EQ(Device::best(), simulated);
  setenv("FERRY_DEVICE", "nonsense", 1);
  EXPECT_TRUE(throws(InvalidArgument, [] { static_cast<void>(Device::best()); }, {"FERRY_DEVICE"}));
  unsetenv("FERRY_DEVICE");
}

TEST(Devices, ALocationIsTheNearestThatThereIs) {
  using enum MemoryLocation;
  const auto given = [](const ferry::Device& device, MemoryLocation wanted) {
    return Buffer(device, BufferDescriptor(8, any_usage).with_location(wanted)).location();
  };
  const ferry::Device full = make_test_device(Abilities::Full).device;
  EXPECT_EQ(given(ferry::Device::cpu(), Device), Host);
  EXPECT_EQ(given(full, Device), Device);
  EXPECT_EQ(given(full, Unified), HostCached);
  EXPECT_EQ(given(make_test_device(Abilities::Bare).device, Host), Device);
}

TEST(Devices, ATimeThatCannotBeIsAnErrorForGood) {
  const auto [device, knobs] = make_test_device(Abilities::Full);
  const TimedEvaluation timing = Stream(device).timed([] {});
  knobs.clock_runs_backwards = true;
  timing.synchronize();
  EXPECT_TRUE(throws(InvalidState, [&] { static_cast<void>(timing.elapsed()); }, {"-1"}));
  knobs.clock_runs_backwards = false;
  EXPECT_TRUE(throws(InvalidState, [&] { static_cast<void>(timing.try_elapsed()); }));
}

}  // namespace
}  // namespace ferry::testing
