// Each allocation, thread start and call to the file system fails in turn. The work gives the right
// bytes or an error, nothing leaks or hangs, and the same work then succeeds.

#include <atomic>
#include <numeric>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "checkpoint/system_calls.hpp"
#include "stress/shortages.hpp"
#include "support/checkpoint_files.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

using Ints = std::vector<int>;

/// Throws unless `holds` is true. The exception is not an `Error`, so that it cannot be mistaken
/// for the result of the injected fault.
void require(bool holds) {
  if (!holds) throw std::logic_error("wrong bytes");
}

struct Place {
  Device device;
  std::filesystem::path folder;
};

void move_tensors(const Place& place) {
  const Stream first(place.device);
  const Stream second(place.device);
  const BufferView matrix = tensor_of(place.device, Ints{0, 1, 2, 3, 4, 5}, Shape{2, 3});
  const BufferView turned = TypedBuffer<int>(place.device, 6).view().shaped({3, 2});
  const TimedEvaluation timing = first.timed([&] { copy(turned, matrix.permuted({1, 0}), first); });
  second.wait_event(first.submit({turned}, {}, [] {}));
  gather(turned.sliced(0, 0, 2), turned, {2, 0}, second);
  copy_batch({{matrix.sliced(1, 0, 1), turned.sliced(0, 0, 2).sliced(1, 1, 2)}}, first);
  fill(matrix.sliced(1, 2, 3), 9, second);
  require(values_of<int>(matrix) == Ints{5, 1, 9, 3, 4, 9});
  std::ignore = timing.elapsed();
}

void evaluate_arrays(const Place& place) {
  const Stream stream(place.device);
  constexpr int count = 400'000;  // Enough to be shared among threads.
  HostTransferBuffer staging({count}, DType::I32, HostTransferPolicy::Transfer, place.device);
  std::ranges::fill(staging.as_writable_span<int>(), 7);
  const Array sent = std::move(staging).freeze().copy_to_array(stream).value();
  const Array last = sent.to(stream).slice(0, count - 1, count, stream).astype(DType::F64, stream);
  async_eval_with_event({last, Array::zeros({2}, DType::U8, stream)}).synchronize();
  require(last.to_vector<double>() == std::vector{7.0});
}

void save_in_background_and_map(const Place& place) {
  const Stream stream(place.device);
  save_async(place.folder, {{"a", tensor_of(place.device, Ints{1, 2})}}, stream)
      .completion.synchronize();
  const auto arrays = Checkpoint::open(place.folder).load(stream, {.read = ReadMode::ZeroCopy});
  require(arrays.at("a").to_vector<int>() == Ints{1, 2});
}

void save_and_load(const Place& place) {
  const Stream stream(place.device);
  const BufferView matrix = tensor_of(place.device, std::vector{0.F, 1.F, 2.F, 3.F}, Shape{2, 2});
  save(place.folder, {{"a", matrix}, {"b", matrix.permuted({1, 0})}}, stream,
       {.max_shard_size = 16});
  const Checkpoint checkpoint = Checkpoint::open(place.folder);
  const Checkpoint::Arrays arrays = checkpoint.load(
      stream, {.dtype = DType::F64, .slices = {{"b", {.index = 1}}}, .read = ReadMode::Direct});
  checkpoint.load_into("b", matrix, stream).synchronize();
  require(arrays.at("b").to_vector<double>() == std::vector{1.0, 3.0});
  require(values_of<float>(matrix) == std::vector{0.F, 2.F, 1.F, 3.F});
}

void page_blocks(const Place& place) {
  const Stream stream(place.device);
  const Pager pager(place.device, {8, 4, place.folder});
  for (int block = 0; block < 4; ++block) {
    pager.add(std::to_string(block), {1}, DType::I32);
    fill(pager.acquire(std::to_string(block), stream).view(), block + 1, stream).synchronize();
  }
  // No block is lost to the fault, so a second try finds each of them.
  for (int block = 0; block < 4; ++block) {
    const auto contents = [&] {
      return values_of<int>(pager.acquire(std::to_string(block), Stream(place.device)).view());
    };
    Ints found;
    try {
      found = contents();
    } catch (const std::exception&) {
      found = contents();
    }
    require(found == Ints{block + 1});
  }
  // A fault must not leave part of a set leased either.
  try {
    require(values_of<int>(pager.acquire_all({"0", "1"}, stream).back().view()) == Ints{2});
  } catch (const std::exception&) {
    require(pager.stats().leased_bytes == 0);
    throw;
  }
}

/// A fault may make the cache lose keys, but each key that remains must still have its own block.
void cache_blocks(const Place& place) {
  const BufferView layer = tensor_of(place.device, Ints{0, 1, 2, 3, 4, 5, 6, 7}, Shape{2, 4});
  const BlockCache cache({layer}, {8, 16, place.folder, 1});
  std::exception_ptr fault;
  try {
    cache.store({0, 1}, {0, 1}, Stream(place.device)).synchronize();
    cache.store({2, 3}, {2, 3}, Stream(place.device)).synchronize();
  } catch (const std::exception&) {
    fault = std::current_exception();
  }
  for (int key = 0; key < 4; ++key) {
    if (cache.match({key}) == 0) continue;
    cache.load({key}, {3}, Stream(place.device)).synchronize();
    require(values_of<int>(layer.sliced(1, 3, 4)) == Ints{key, key + 4});
  }
  if (fault) std::rethrow_exception(fault);
}

struct Work {
  const char* name;
  void (*run)(const Place&);

  friend std::ostream& operator<<(std::ostream& out, const Work& work) { return out << work.name; }
};

class Faults : public ::testing::TestWithParam<Work> {
 protected:
  /// Runs the work under `trial`, which injects a fault, and then again with no fault. Returns
  /// whether the fault was triggered.
  static bool survives(const Place& place,
                       const std::function<bool(void (*)(const Place&))>& trial) {
    const bool triggered = trial([](const Place& where) {
      try {
        GetParam().run(where);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an error is a right outcome
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
      }
    });
    GetParam().run(place);
    // Abandoned work frees its memory as it finishes. A leak makes the test time out.
    for (const Device& device : {place.device, Device::cpu()}) {
      while (memory_stats(device).active_allocations > 0) std::this_thread::yield();
    }
    return triggered;
  }

  static bool survives_shortage(const Place& place, Resource resource, int spared) {
    SCOPED_TRACE(spared);
    return survives(place, [&](auto work) {
      const Shortage shortage(resource, spared);
      work(place);
      return shortage.was_triggered();
    });
  }

  [[nodiscard]] std::vector<Place> places() const {
    return {{Device::cpu(), folder.path()},
            {make_test_device(Abilities::Blocking).device, folder.path()}};
  }

  const TempFolder folder;
};

TEST_P(Faults, OfEachAllocation) {
  for (const Place& place : places()) {
    int spared = 0;
    while (survives_shortage(place, Resource::Heap, spared)) ++spared;
    EXPECT_GT(spared, 20);
  }
}

// Threads stay once they have started, so each trial has a process of its own.
TEST_P(Faults, OfEachThreadStart) {
  for (int spared = 0;; ++spared) {
    const pid_t child = fork();
    if (child == 0) {
      _exit(survives_shortage({Device::cpu(), folder.path()}, Resource::Threads, spared) ? 10 : 11);
    }
    int status = 0;
    waitpid(child, &status, 0);
    ASSERT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) / 2 == 5) << spared << ": " << status;
    if (WEXITSTATUS(status) == 10) continue;
    EXPECT_GT(spared, 0);
    return;
  }
}

TEST_P(Faults, OfEachCallToTheFileSystem) {
  std::atomic<int> countdown = 0;
  const SystemCallHook hook([&](SystemCall& /*call*/) { return --countdown == 0 ? EIO : 0; });
  for (const Place& place : places()) {
    int spared = 0;
    while (survives(place, [&](auto work) {
      countdown = spared + 1;
      work(place);
      return countdown.exchange(0) <= 0;
    })) {
      ++spared;
    }
    const bool uses_files = GetParam().run == save_and_load ||
                            GetParam().run == save_in_background_and_map ||
                            GetParam().run == page_blocks || GetParam().run == cache_blocks;
    EXPECT_EQ(spared > 0, uses_files);
  }
}

INSTANTIATE_TEST_SUITE_P(, Faults,
                         ::testing::Values(Work{"Moves", move_tensors},
                                           Work{"Arrays", evaluate_arrays},
                                           Work{"Checkpoints", save_and_load},
                                           Work{"BackgroundSaves", save_in_background_and_map},
                                           Work{"Paging", page_blocks},
                                           Work{"BlockCache", cache_blocks}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ferry::testing
