// The program's own devices, buffers and commands. Without the library's checks, most of the
// mistakes here would abort the process.

#include "backends/webgpu/application.hpp"

namespace ferry::testing::webgpu {
namespace {

using enum ErrorCode;
using ferry::webgpu::adopt_device;
using ferry::webgpu::native_device;

const WGPUBufferUsage copies = WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;

Buffer adopt(const Device& device, const OwnBuffer& buffer, std::size_t size,
             BufferUsage usage = BufferUsage::ReadWrite) {
  return Buffer::adopt(device, {size, usage}, BufferHandle::webgpu(buffer.get(), size), buffer);
}

/// The parameter is true for a device that the library adopted, and false for one that it made.
class WebGpuSharing : public ::testing::TestWithParam<bool> {
 protected:
  [[nodiscard]] OwnBuffer own_buffer(std::size_t size, WGPUBufferUsage usage = copies) const {
    return make_buffer(native_device(device), size, usage);
  }

  const Device device = GetParam() ? OwnDevice().adopt() : Device::parse("webgpu");
  const Stream stream{device};
};

INSTANTIATE_TEST_SUITE_P(, WebGpuSharing, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "Theirs" : "Ours"; });

TEST_P(WebGpuSharing, ABufferForBindingHasItsOwnWgpuBufferAndTheUsage) {
  const std::array<std::pair<BufferUsage, WGPUBufferUsage>, 4> usages{
      {{BufferUsage::Storage, WGPUBufferUsage_Storage},
       {BufferUsage::Uniform, WGPUBufferUsage_Uniform},
       {BufferUsage::Vertex, WGPUBufferUsage_Vertex},
       {BufferUsage::Index, WGPUBufferUsage_Index}}};
  for (const auto& [usage, native] : usages) {
    const Buffer first(device, {100, usage});
    const Buffer second(device, {100, usage});
    EXPECT_NE(native_buffer(first), native_buffer(second));
    EXPECT_EQ(second.handle().offset(), 0);
    EXPECT_NE(wgpuBufferGetUsage(native_buffer(first)) & native, 0);
  }
}

TEST_P(WebGpuSharing, AnAdoptedBufferTakesAnyBytes) {
  const Buffer adopted = adopt(device, own_buffer(64, copies | WGPUBufferUsage_Storage), 61);
  copy(adopted, buffer_of(device, pattern(61)), stream);
  fill({adopted, 59, 2}, std::uint8_t{9}, stream);
  Bytes expected = pattern(61);
  expected[59] = expected[60] = 9;
  EXPECT_EQ(read(adopted), expected);
}

TEST_P(WebGpuSharing, OneWithoutStorageTakesWholeWords) {
  const Buffer adopted = adopt(device, own_buffer(64), 64);
  fill(adopted, std::uint8_t{9}, stream);
  copy({adopted, 4, 4}, buffer_of(device, {1, 2, 3, 4}), stream);
  EXPECT_EQ(read({adopted, 3, 3}), (Bytes{9, 1, 2}));
  EXPECT_TRUE(fails(copy({adopted, 1, 2}, allocate(device, 2), stream), Unsupported, {"Storage"}));
}

TEST_P(WebGpuSharing, EvenWhereTheyGoInChunks) {
  constexpr std::size_t size = 4 * MiB + 4;
  const Buffer adopted = adopt(device, own_buffer(size), size);
  fill(adopted, std::uint8_t{9}, stream);
  EXPECT_TRUE(same_bytes(read(adopted), Bytes(size, 9)));
}

TEST_P(WebGpuSharing, ABufferThatLacksAUsageIsRefused) {
  const OwnBuffer source = own_buffer(8, WGPUBufferUsage_CopySrc);
  EXPECT_TRUE(throws(UsageViolation, [&] { adopt(device, source, 8); }, {"without Write"}));
  EXPECT_TRUE(throws(UsageViolation, [&] { adopt(device, source, 8, BufferUsage::Vertex); }));
  const auto zeroed = BufferDescriptor(8, BufferUsage::Read).with_zero_init();
  EXPECT_TRUE(throws(UsageViolation, [&] {
    static_cast<void>(Buffer::adopt(device, zeroed, BufferHandle::webgpu(source.get(), 8)));
  }));
  EXPECT_EQ(read(adopt(device, source, 8, BufferUsage::Read)), Bytes(8, 0));
}

TEST_P(WebGpuSharing, SoIsOneThatCannotBeCopied) {
  EXPECT_TRUE(throws(OutOfRange, [&] { adopt(device, own_buffer(8), 12); }, {"12", "8"}));
  EXPECT_TRUE(throws(InvalidArgument, [&] { adopt(device, own_buffer(7), 7); }, {"multiple of 4"}));
  const OwnBuffer mappable = own_buffer(8, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
  EXPECT_TRUE(throws(Unsupported, [&] { adopt(device, mappable, 8); }, {"mappable"}));
  const OwnBuffer destroyed = own_buffer(8);
  wgpuBufferDestroy(destroyed.get());
  EXPECT_TRUE(throws(InvalidState, [&] { adopt(device, destroyed, 8); }, {"destroyed"}));
}

TEST_P(WebGpuSharing, SoIsOneOfAnotherDevice) {
  static_cast<void>(native_device(device));
  const OwnDevice other({}, /*tolerates_errors=*/true);
  const OwnBuffer stranger = make_buffer(other.device, 8, copies);
  EXPECT_TRUE(throws(DeviceMismatch, [&] { adopt(device, stranger, 8); }, {"adopt_device"}));
}

TEST_P(WebGpuSharing, OneThatIsMappedFromItsCreationIsUnmapped) {
  const OwnBuffer buffer = make_buffer(native_device(device), 8, copies, /*mapped=*/true);
  std::ranges::copy(pattern(8),
                    static_cast<std::uint8_t*>(wgpuBufferGetMappedRange(buffer.get(), 0, 8)));
  EXPECT_EQ(read(adopt(device, buffer, 8)), pattern(8));
}

TEST_P(WebGpuSharing, OneThatIsDestroyedLaterFailsOnlyItsOwnWork) {
  const OwnBuffer buffer = own_buffer(8, copies | WGPUBufferUsage_Storage);
  const Buffer adopted = adopt(device, buffer, 8);
  wgpuBufferDestroy(buffer.get());
  EXPECT_TRUE(throws(InvalidState, [&] { read(adopted); }, {"destroyed"}));
  EXPECT_TRUE(fails(fill(adopted, std::uint8_t{1}, stream), InvalidState, {"destroyed"}));
  EXPECT_EQ(read(buffer_of(device, pattern(7))), pattern(7));
}

TEST(WebGpuDevices, AnErrorInALaunchReachesItsEvent) {
  const Stream stream(Device::parse("webgpu"));
  const Buffer buffer = allocate(stream.device(), 8);
  const Event event = stream.launch({}, {buffer}, [&](void* queue) { write(queue, buffer, {1}); });
  EXPECT_TRUE(fails(event, InvalidState, {"wgpuQueueWriteBuffer"}));
  EXPECT_TRUE(throws(InvalidState, [&] { read(buffer); }));
}

TEST(WebGpuDevices, EachIsAdoptedOnce) {
  const OwnDevice own;
  const Device device = own.adopt();
  EXPECT_EQ(own.adopt(), device);
  EXPECT_EQ(native_device(device), own.device);
  EXPECT_EQ(device.info().clock, TimingClock::Host);
  const Device first = Device::parse("webgpu");
  EXPECT_EQ(adopt_device(own.adapter, native_device(first)), first);
}

TEST(WebGpuDevices, WhatIsNoneIsRefused) {
  const OwnDevice tiny({.binding = KiB});
  EXPECT_TRUE(throws(Unsupported, [&] { static_cast<void>(tiny.adopt()); }, {"1024", "65536"}));
  EXPECT_TRUE(
      throws(InvalidArgument, [&] { static_cast<void>(adopt_device(tiny.adapter, nullptr)); }));
  EXPECT_TRUE(throws(DeviceMismatch, [] { static_cast<void>(native_device(Device::cpu())); }));
  EXPECT_TRUE(
      throws(NoDevice, [] { static_cast<void>(native_device(Device::parse("webgpu:999"))); }));
  const OwnDevice destroyed;
  wgpuDeviceDestroy(destroyed.device);
  EXPECT_TRUE(throws(NoDevice, [&] { static_cast<void>(destroyed.adopt()); }, {"destroyed"}));
}

TEST(WebGpuDevices, WhateverComesFirstAfterALossReportsIt) {
  using Work = std::function<void(const Buffer&, const Stream&)>;
  const Buffer host = buffer_of(Device::cpu(), pattern(KiB));
  for (const Work& work : std::initializer_list<Work>{
           [&](auto& buffer, auto& stream) { copy(buffer, host, stream); },
           [&](auto& buffer, auto& /*stream*/) { read(buffer); },
           [&](auto& buffer, auto& stream) { fill(buffer, 1, stream); },
           [&](auto& /*buffer*/, auto& stream) { allocate(stream.device(), 8 * MiB); },
           [&](auto& /*buffer*/, auto& stream) { stream.launch({}, {}, [](void*) { FAIL(); }); }}) {
    const OwnDevice own;
    const Stream stream(own.adopt());
    const Buffer buffer = buffer_of(stream.device(), pattern(KiB));
    wgpuDeviceDestroy(own.device);
    wgpuDevicePoll(own.device, /*wait=*/1, nullptr);  // Frees the slots that are mapped.
    EXPECT_TRUE(throws(DeviceLost, [&] {
      work(buffer, stream);
      stream.synchronize();
    }));
  }
}

}  // namespace
}  // namespace ferry::testing::webgpu
