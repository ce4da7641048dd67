// Checks with the simulator's counters that the fast paths are taken. Nothing here measures time.

#include <cstdlib>
#include <numeric>
#include <random>

#include "backends/cuda/simulated_machine.hpp"
#include "base/dtype.hpp"
#include "support/checkpoint_files.hpp"
#include "support/quantised_files.hpp"

namespace ferry::testing {
namespace {

using FastPaths = SimulatedMachine;

BufferView matrix(const BufferView& bytes, std::int64_t rows, DType dtype = DType::U8) {
  const auto elements = static_cast<std::int64_t>(bytes.size() / detail::element_size(dtype));
  return bytes.typed(dtype).shaped({rows, elements / rows});
}

void await_copies(std::uint64_t count) {
  sim::wait_until([count](const sim::Counters& now) { return now.copy_submissions >= count; });
}

TEST_F(FastPaths, ASteadyLoopNeitherAllocatesNorPinsNorWaitsForTheDevice) {
  const Stream upload(gpu());
  const Stream compute(gpu());
  Bytes pageable = pattern(9 * MiB);
  Bytes returned(pageable.size());
  const auto round = [&] {
    const Buffer large = allocate(gpu(), pageable.size());
    copy(large, view_of(pageable), upload);
    copy(view_of(returned), large, compute).synchronize();

    const auto sent = pinned(pattern(4096)).freeze().copy_to_array(upload);
    const Array half =
        sent.value().reshape({64, 64}).transpose({1, 0}, compute).astype(DType::F16, compute);
    std::ignore = async_eval_timed({half}, compute).elapsed();
    HostTransferBuffer::copy_from_array(half, HostTransferPolicy::Transfer, compute).synchronize();

    const CudaBuffer<double> values(gpu(), 100);
    values.fill(0.1);
    values.copy_from_host_async(std::vector<double>(100), upload).synchronize();
  };
  round();
  sim::reset();
  for (int i = 0; i < 5; ++i) round();

  const sim::Counters counters = sim::counters();
  EXPECT_GE(counters.bytes_copied, 10 * pageable.size());
  EXPECT_EQ(counters.allocations, 0);
  EXPECT_EQ(counters.pinning_calls, 0);
  EXPECT_EQ(counters.device_synchronizations, 0);
  EXPECT_EQ(counters.pageable_copies, 0);
  EXPECT_EQ(calls_to("cuStreamSynchronize"), 0);
  EXPECT_EQ(calls_to("cuStreamCreate"), 0);
  EXPECT_TRUE(same_bytes(returned, pageable));
}

TEST_F(FastPaths, QuantisedWeightsCrossTheLinkAsTheyAreStored) {
  FERRY_REQUIRE_PTX();
  const TempFolder folder;
  const Stream stream(gpu());
  for (const Checkpoint& checkpoint : write_quantised_models(folder)) {
    for (const TensorInfo& weights : checkpoint.tensors({.dequantize = true})) {
      if (weights.name == "awq.weight") continue;
      sim::reset();
      const auto arrays = checkpoint.load(stream, {.names = {{weights.name}}, .dequantize = true});
      stream.synchronize();
      EXPECT_EQ(sim::counters().kernel_launches, weights.name == "mxfp4" ? 2 : 1) << weights.name;
      EXPECT_LT(sim::counters().bytes_copied, weights.nbytes * 6 / 10) << weights.name;
      EXPECT_EQ(sim::counters().pageable_copies, 0);
    }
  }
}

TEST_F(FastPaths, EachStagingThreadKeepsTwoChunksInFlightBothWaysAtOnce) {
  const std::size_t threads = std::clamp<std::size_t>(worker_threads(), 2, 16);
  Bytes sent = pattern(threads * 12 * MiB);
  Bytes received(sent.size());
  const Buffer there = buffer_of(gpu(), sent);
  const Buffer destination = allocate(gpu(), sent.size());
  const Stream up(gpu());
  const Stream down(gpu());
  sim::reset();
  sim::hold_all();
  const auto in_flight_once_blocked = [](std::uint64_t blocked) {
    sim::wait_until([blocked](const sim::Counters& now) { return now.blocked_threads == blocked; });
    return sim::counters().most_copies_in_flight;
  };

  copy(destination, view_of(sent), up);
  EXPECT_EQ(in_flight_once_blocked(threads), 2 * threads);
  const Event downloaded = copy(view_of(received), there, down);
  EXPECT_EQ(in_flight_once_blocked(2 * threads), 4 * threads);
  EXPECT_EQ(memory_stats(gpu()).staging_bytes, 4 * threads * 4 * MiB);
  sim::release_all();
  downloaded.synchronize();
  EXPECT_TRUE(same_bytes(received, sent));
  EXPECT_TRUE(same_bytes(read(destination), sent));
}

TEST_F(FastPaths, AGatherOfAnyLengthIsOneLaunch) {
  FERRY_REQUIRE_PTX();
  for (const std::int64_t count : {100, 233, 20'000}) {
    const Bytes bytes = pattern(static_cast<std::size_t>(count) * 16);
    std::vector<std::int64_t> indices(static_cast<std::size_t>(count));
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::shuffle(indices, std::mt19937(1));
    const auto gathered = [&](const Device& device) {
      const BufferView result = matrix(allocate(device, bytes.size()), count);
      gather(result, matrix(buffer_of(device, bytes), count), indices, Stream(device));
      return read(result);
    };
    sim::reset();
    EXPECT_TRUE(same_bytes(gathered(gpu()), gathered(Device::cpu())));
    EXPECT_EQ(sim::counters().kernel_launches, 1);

    trim(gpu());
    sim::reset({.pinned_memory = 0});
    EXPECT_TRUE(same_bytes(gathered(gpu()), gathered(Device::cpu()))) << "with no room for a table";
  }
}

TEST_F(FastPaths, PinnedMemoryIsCopiedInOneCall) {
  const HostTransferBuffer source = pinned(Bytes(9 * MiB));
  const Buffer destination = allocate(gpu(), source.nbytes());
  sim::reset();
  copy(destination, source, Stream(gpu())).synchronize();
  EXPECT_EQ(sim::counters().copy_submissions, 1);
  EXPECT_EQ(memory_stats(gpu()).staging_bytes, 0);
}

TEST_F(FastPaths, ACheckpointIsReadIntoPinnedSlotsBySeveralThreads) {
  const TempFolder folder;
  const std::vector<StoredTensor> tensors = numbered_tensors(3, 5 * MiB);
  const Checkpoint checkpoint =
      Checkpoint::open(folder.write("a.safetensors", safetensors_file(tensors)));
  const Stream stream(gpu());
  sim::hold_all();
  const Checkpoint::Arrays arrays = checkpoint.load(stream);
  await_copies(4);
  sim::release_all();
  stream.synchronize();
  EXPECT_EQ(sim::counters().bytes_copied, 15 * MiB);
  EXPECT_EQ(sim::counters().pageable_copies, 0);
  for (const StoredTensor& tensor : tensors) {
    EXPECT_TRUE(same_bytes(read(arrays.at(tensor.name)), tensor.bytes));
  }
}

TEST_F(FastPaths, FillsMoveNothingOverTheLink) {
  const Stream stream(gpu());
  const Buffer buffer = allocate(gpu(), 64 * KiB);
  fill(buffer, 0, stream);
  fill(buffer, std::int16_t{0x0102}, stream);
  fill(buffer, 1.5F, stream).synchronize();
  EXPECT_EQ(sim::counters().kernel_launches, 0);
  EXPECT_EQ(sim::counters().bytes_copied, 0);

  FERRY_REQUIRE_PTX();
  fill(buffer, 0.1, stream);
  fill(matrix(buffer, 64).sliced(1, 0, 3), 1, stream).synchronize();
  EXPECT_EQ(sim::counters().kernel_launches, 2);
  EXPECT_EQ(sim::counters().bytes_copied, 0);
}

TEST_F(FastPaths, EveryRealCastIsOneKernel) {
  FERRY_REQUIRE_PTX();
  const Stream stream(gpu());
  const auto vector_of = [this](DType dtype) {
    return BufferView(allocate(gpu(), 8 * detail::element_size(dtype))).typed(dtype);
  };
  std::vector<DType> reals;
  for (auto dtype = DType::Bool; detail::is_castable(dtype);
       dtype = DType(static_cast<int>(dtype) + 1)) {
    if (detail::kind_of(dtype) != detail::DTypeKind::Complex) reals.push_back(dtype);
  }
  for (const DType from : reals) {
    for (const DType to : reals) {
      if (from != to) copy(vector_of(to), vector_of(from), stream);
    }
  }
  stream.synchronize();
  EXPECT_EQ(sim::counters().kernel_launches, 18 * 17);
  EXPECT_EQ(sim::counters().bytes_copied, 0);
}

TEST_F(FastPaths, TheNarrowerDtypeCrossesTheLink) {
  FERRY_REQUIRE_PTX();
  const Stream stream(gpu());
  const BufferView wide = BufferView(allocate(gpu(), 4096)).typed(DType::F32);
  Bytes host(4096);
  copy(BufferView(wide.buffer(), 0, 2048).typed(DType::BF16), view_of(host).typed(DType::F32),
       stream)
      .synchronize();
  EXPECT_EQ(sim::counters().bytes_copied, 2048);

  // The kernel reads the narrow values from the staging slot itself.
  copy(wide, BufferView::wrap(host.data(), 2048).typed(DType::BF16), stream).synchronize();
  EXPECT_EQ(sim::counters().bytes_copied, 2048);
  EXPECT_EQ(sim::counters().kernel_launches, 1);
}

TEST_F(FastPaths, LongRowsGoToTheCopyEnginesInOneCall) {
  for (const auto& [version, batched] : {std::pair(13000, true), {12080, true}, {12000, false}}) {
    boot({.driver_version = version, .attributes = with_shared_addresses()});
    const Stream stream(gpu());
    const Bytes bytes = pattern(MiB);
    const HostTransferBuffer host = pinned(bytes);
    const BufferView half = allocate(gpu(), bytes.size() / 2);
    const auto expect_copy = [&](const auto& move, std::uint64_t calls) {
      const BufferView on_cpu = allocate(Device::cpu(), half.size());
      move(on_cpu, Stream(Device::cpu())).synchronize();
      sim::reset();
      move(half, stream).synchronize();
      EXPECT_EQ(sim::counters().copy_submissions, calls) << "on driver " << version;
      EXPECT_TRUE(same_bytes(read(half), read(on_cpu)));
    };
    expect_copy(
        [&](const BufferView& to, const Stream& on) {
          return copy(matrix(to, 16), matrix(host, 16).sliced(1, 0, 32 * KiB), on);
        },
        1);
    expect_copy(
        [&](const BufferView& to, const Stream& on) {
          return gather(matrix(to, 8), matrix(host, 16), {9, 2, 15, 0, 7, 3, 3, 12}, on);
        },
        batched ? 1 : 8);
  }
}

TEST_F(FastPaths, ABatchIsAvoidedWhereItCouldCrash) {
  const auto batches_on = [this](const sim::Profile& profile) {
    boot(profile);
    const Bytes bytes = pattern(128 * KiB);
    const BufferView result = matrix(allocate(gpu(), 96 * KiB), 3);
    gather(result, matrix(pinned(bytes), 4), {0, 3, 1}, Stream(gpu())).synchronize();
    EXPECT_EQ(read(result).back(), bytes[64 * KiB - 1]);
    return calls_to("cuMemcpyBatchAsync");
  };
  EXPECT_EQ(batches_on({.attributes = with_shared_addresses()}), 1);
  EXPECT_EQ(batches_on({}), 0);
  // What the driver has allocated has one address everywhere.
  EXPECT_EQ(batches_on({.attributes = {{CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 0}}}), 1);

  setenv("FERRY_CUDA_BATCH", "0", 1);
  EXPECT_EQ(batches_on({.attributes = with_shared_addresses()}), 0);
  setenv("FERRY_CUDA_BATCH", "maybe", 1);
  EXPECT_TRUE(throws(NoDevice, [&] { batches_on({}); }, {"FERRY_CUDA_BATCH", "maybe"}));
  unsetenv("FERRY_CUDA_BATCH");
}

TEST_F(FastPaths, WithoutKernelsATransposeIsNotCopiedElementByElement) {
  boot({}, {}, {});
  const Bytes bytes = pattern(MiB);
  const auto transposed = [&](const Device& device) {
    const BufferView result = matrix(allocate(device, MiB), 512, DType::F32);
    copy(result, matrix(buffer_of(device, bytes), 512, DType::F32).permuted({1, 0}),
         Stream(device));
    return read(result);
  };
  EXPECT_TRUE(same_bytes(transposed(gpu()), transposed(Device::cpu())));
  EXPECT_LE(sim::counters().copy_submissions, 4);
}

}  // namespace
}  // namespace ferry::testing
