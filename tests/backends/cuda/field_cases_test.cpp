// Faults that were reported against other tools, each with the result that is right.

#include <filesystem>
#include <fstream>
#include <future>
#include <numeric>
#include <random>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "backends/cuda/simulated_machine.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

using FieldCases = SimulatedMachine;
using enum HostTransferPolicy;

constexpr MemoryLocation pinned_location = MemoryLocation::HostCached;

TEST_F(FieldCases, APinnedSourceCannotChangeUnderItsUpload) {
  const Stream stream(gpu());
  HostTransferBuffer source = pinned(Bytes(64, 1));
  const Buffer destination = allocate(gpu(), 64);
  Held held(stream);
  const Event sent = copy(destination, source, stream);
  std::thread writer([&] { std::ranges::fill(source.as_writable_bytes(), std::byte{2}); });
  EXPECT_TRUE(stays_pending(sent));
  held.release();
  writer.join();
  EXPECT_EQ(read(destination), Bytes(64, 1));
}

TEST_F(FieldCases, APendingDownloadIsNeverReadStale) {
  const Stream stream(gpu());
  const HostTransferBuffer destination = pinned(Bytes(64, 0));
  const Buffer source = buffer_of(gpu(), Bytes(64, 1));
  Held held(stream);
  const Event received = copy(destination, source, stream);
  auto last =
      std::async(std::launch::async, [&] { return destination.as_span<std::uint8_t>().back(); });
  EXPECT_TRUE(stays_pending(received));
  held.release();
  EXPECT_EQ(last.get(), 1);
}

TEST_F(FieldCases, ACastingUploadReadsItsSourceInStreamOrder) {
  const Stream stream(gpu());
  const BufferView seven = tensor_of(gpu(), std::vector{7.0F});
  const HostTransferBuffer host = pinned(Bytes(4, 0));
  const BufferView half = BufferView(allocate(gpu(), 2)).typed(DType::F16);
  Held held(stream);
  copy(host.view().typed(DType::F32), seven, stream);
  EXPECT_TRUE(stays_pending(copy(half, host.view().typed(DType::F32), stream)));
  held.release();
  EXPECT_EQ(values_of<std::uint16_t>(half), std::vector<std::uint16_t>{0x4700});
}

TEST_F(FieldCases, AnOffsetViewKeepsItsBlockFromReuse) {
  const Stream first(gpu());
  const Stream second(gpu());
  const Buffer destination = allocate(gpu(), 500);
  std::optional base(buffer_of(gpu(), Bytes(1000, 1)));
  const BufferHandle block = base->handle();
  Held held(second);
  copy(destination, {*base, 500, 500}, second);
  base.reset();

  const Buffer next = allocate(gpu(), 1000);
  fill(next, std::uint8_t{2}, first).synchronize();
  EXPECT_NE(next.handle(), block);
  held.release();
  EXPECT_EQ(read(destination), Bytes(500, 1));
}

TEST_F(FieldCases, PinnedMemoryIsNotRoundedToAPowerOfTwo) {
  set_memory_limit(gpu(), 132 * MiB, pinned_location);
  const HostTransferBuffer weight({129 * MiB}, DType::U8, Transfer, gpu());
  EXPECT_EQ(weight.capacity(), 129 * MiB);
  EXPECT_EQ(sim::counters().pinned_bytes, weight.capacity());
}

TEST_F(FieldCases, TrimmedPinnedMemoryGoesBackToTheSystem) {
  const Stream opened(gpu());
  const std::size_t before = process_status("VmRSS").value();
  std::optional buffer(allocate_in(pinned_location, 256 * MiB));
  EXPECT_GT(process_status("VmRSS").value(), before + 240 * MiB);
  buffer.reset();
  trim(gpu());
  EXPECT_EQ(sim::counters().pinned_bytes, 0);
  if (is_sanitized()) GTEST_SKIP() << "skipped: a sanitizer keeps shadow memory resident";
  EXPECT_LT(process_status("VmRSS").value(), before + 16 * MiB);
}

TEST_F(FieldCases, ACopyNeverSpansTwoPinnedPieces) {
  set_memory_limit(gpu(), 64 * MiB, pinned_location);
  EXPECT_EQ(sim::counters().pinning_calls, 0);
  std::vector<Buffer> pieces;
  pieces.reserve(16);
  for (int i = 0; i < 16; ++i) pieces.push_back(allocate_in(pinned_location, 4 * MiB));
  EXPECT_EQ(sim::counters().pinning_calls, 16);
  pieces.clear();

  const Bytes bytes = pattern(6 * MiB);
  EXPECT_TRUE(same_bytes(read(pinned(bytes).freeze().copy_to_array(Stream(gpu())).value()), bytes));
}

TEST_F(FieldCases, AStreamOutlivesItsThreadAndServesOthers) {
  const Stream stream = std::async(std::launch::async, [this] { return Stream(gpu()); }).get();
  const Buffer destination = allocate(gpu(), 4000);
  const Bytes bytes = pattern(4000);
  const HostTransferBuffer source = pinned(bytes);
  in_threads(4, [&](int thread) {
    for (auto at = static_cast<std::size_t>(thread) * 40; at < 4000; at += 160) {
      copy({destination, at, 40}, {source.view().buffer(), at, 40}, stream);
    }
  });
  std::thread([&] { stream.synchronize(); }).join();
  EXPECT_EQ(read(destination), bytes);
}

TEST_F(FieldCases, AnAsynchronousErrorReachesItsWaiters) {
  const Stream stream(gpu());
  const std::array buffers{buffer_of(gpu(), pattern(8)), allocate(gpu(), 8), allocate(gpu(), 8),
                           allocate(gpu(), 8)};
  sim::fail_operation({.error = CUDA_ERROR_INVALID_VALUE, .nth = 2});
  const Event first = copy(buffers[1], buffers[0], stream);
  const Event second = copy(buffers[2], buffers[1], stream);
  const Event third = copy(buffers[3], buffers[2], stream);
  EXPECT_TRUE(fails(second, InvalidArgument, {"CUDA_ERROR_INVALID_VALUE"}));
  EXPECT_TRUE(fails(third, InvalidArgument, {"CUDA_ERROR_INVALID_VALUE"}));
  EXPECT_TRUE(first.is_complete());
  EXPECT_EQ(read(buffers[1]), pattern(8));
}

TEST_F(FieldCases, AForkedChildIsToldWhyAndCallsNoDriver) {
  boot({.devices = 2});
  std::optional<Stream> stream(gpu());
  std::vector buffers{allocate(gpu(), 64), pinned(pattern(64)).view().buffer(),
                      allocate(gpu(), MiB)};
  // With no room for a cache, dropping a buffer would free its memory at once.
  set_memory_limit(gpu(), 0);
  Held held(*stream);
  const Event pending = copy(buffers[0], buffers[1], *stream);
  sim::wait_until([](const sim::Counters& counters) { return counters.blocked_threads == 1; });

  const pid_t child = fork();
  if (child == 0) {
    const std::uint64_t calls = sim::counters().calls;
    const bool told = throws(InvalidState, [&] { allocate(gpu(), 8); }, {"fork"}) &&
                      throws(InvalidState, [&] { fill(buffers[0], 0, *stream); }, {"fork"}) &&
                      throws(NoDevice, [&] { Stream{gpu(1)}; }, {"fork"});
    buffers.clear();
    stream.reset();
    _exit(told && sim::counters().calls == calls ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  held.release();
  pending.synchronize();
  EXPECT_EQ(read(buffers[0]), pattern(64));
}

TEST_F(FieldCases, ScatteredBlocksTakeFewDriverCalls) {
  constexpr std::size_t blocks = 4096;
  constexpr std::size_t size = 8 * KiB;
  std::vector<std::size_t> places(blocks);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::shuffle(places, std::mt19937(1));
  const Bytes bytes = pattern(blocks * size);
  Bytes expected(bytes.size());
  for (std::size_t i = 0; i < blocks; ++i)
    std::copy_n(&bytes[i * size], size, &expected[places[i] * size]);

  for (const auto& [version, ptx] :
       {std::pair(12000, cuda::embedded_ptx()), {13000, {}}, {12000, {}}}) {
    boot({.driver_version = version, .attributes = with_shared_addresses()}, {}, ptx);
    const Buffer host = pinned(bytes).view().buffer();
    const Buffer cache = allocate(gpu(), bytes.size());
    std::vector<CopyPair> pairs;
    pairs.reserve(blocks);
    for (std::size_t i = 0; i < blocks; ++i) {
      pairs.emplace_back(BufferView(cache, places[i] * size, size),
                         BufferView(host, i * size, size));
    }
    copy_batch(pairs, Stream(gpu())).synchronize();
    const bool has_a_way = version >= 12080 || !ptx.empty();
    EXPECT_LE(sim::counters().operations, has_a_way ? 64 : blocks);
    EXPECT_TRUE(same_bytes(read(cache), expected));
  }
}

TEST_F(FieldCases, OffsetsBeyond32BitsLandWhereTheyShould) {
  if (is_sanitized()) GTEST_SKIP() << "skipped: 4 GiB take too long under a sanitizer";
  constexpr std::size_t GiB = 1024 * MiB;
  constexpr std::size_t size = 4 * GiB + 4 * KiB;
  const std::string number = std::to_string(size);
  const std::string header = safetensors_file(
      R"({"w":{"dtype":"U8","shape":[)" + number + R"(],"data_offsets":[0,)" + number + "]}}", "");
  const TempFolder folder;
  const std::filesystem::path path = folder.write("sparse.safetensors", header);
  std::filesystem::resize_file(path, header.size() + size);
  const std::vector<std::int64_t> places{2 * GiB - 1, 2 * GiB, 4 * GiB - 1, 4 * GiB, size - 1};
  {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    for (char marker = 1; const std::int64_t place : places) {
      file.seekp(std::ssize(header) + place).put(marker++);
    }
  }

  const Stream stream(gpu());
  const Array loaded = Checkpoint::open(path).load(stream).at("w");
  const BufferView markers = BufferView(allocate(gpu(), places.size())).typed(DType::U8);
  gather(markers, loaded, places, stream);
  EXPECT_EQ(read(markers), (Bytes{1, 2, 3, 4, 5}));
  EXPECT_EQ(read(loaded.view().sliced(0, 0, {}, 2 * GiB)), (Bytes{0, 2, 4}));
}

TEST_F(FieldCases, PagingFromDiskAndFromRamLeavesMemoryFlat) {
  const TempFolder folder;
  const Checkpoint checkpoint =
      Checkpoint::open(folder.write("m", safetensors_file(numbered_tensors(8, 64 * KiB))));
  const Stream stream(gpu());
  const Pager pager(gpu(), {.device_budget = 128 * KiB, .host_budget = 256 * KiB});
  for (const TensorInfo& layer : checkpoint.tensors())
    pager.add(layer.name, checkpoint, {layer.name});
  const auto resident_after = [&](unsigned passes) {
    for (unsigned step = 0; step < 8 * passes; ++step) {
      pager.acquire(std::to_string(step % 8), stream).ready().synchronize();
    }
    stream.synchronize();
    pager.synchronize();
    return process_status("VmRSS").value();
  };
  const std::size_t early = resident_after(3);
  const std::size_t late = resident_after(100);  // About 50 MiB have been moved.
  EXPECT_EQ(memory_stats(gpu()).device_allocations, 1);
  if (is_sanitized()) GTEST_SKIP() << "skipped: memory cannot be measured";
  EXPECT_LT(late, early + 8 * MiB);
}

TEST_F(FieldCases, RefusedPinningFallsBackAndSaysSo) {
  boot({}, {.pinned_memory = 8 * MiB});
  const TempFolder folder;
  const std::vector<StoredTensor> tensors = numbered_tensors(2, 32 * MiB);
  const Checkpoint checkpoint =
      Checkpoint::open(folder.write("a.safetensors", safetensors_file(tensors)));
  const Stream stream(gpu());
  sim::hold_all();  // So that more slots are needed at once than can be pinned.
  const Checkpoint::Arrays arrays = checkpoint.load(stream);
  sim::wait_until([](const sim::Counters& counters) { return counters.blocked_threads >= 3; });
  sim::release_all();
  stream.synchronize();
  EXPECT_GT(memory_stats(gpu()).staging_fallbacks, 0);
  for (const StoredTensor& tensor : tensors) {
    EXPECT_TRUE(same_bytes(read(arrays.at(tensor.name)), tensor.bytes));
  }

  EXPECT_TRUE(
      throws(OutOfMemory, [this] { HostTransferBuffer({9 << 20}, DType::U8, Transfer, gpu()); }));
  EXPECT_EQ(read(buffer_of(gpu(), pattern(8))), pattern(8));
}

}  // namespace
}  // namespace ferry::testing
