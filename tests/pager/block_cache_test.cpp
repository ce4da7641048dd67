#include <atomic>
#include <cerrno>
#include <numeric>

#include "checkpoint/system_calls.hpp"
#include "support/checkpoint_files.hpp"
#include "test_device/test_device.hpp"

namespace ferry::testing {
namespace {

/// One layer, whose block `i` is the integer `i` at first.
class BlockCacheTest : public ::testing::Test {
 protected:
  using Ints = std::vector<int>;

  [[nodiscard]] BlockCache make_cache(std::size_t host_blocks, std::size_t disk_blocks) const {
    return {{layer}, {host_blocks * sizeof(int), disk_blocks * sizeof(int), folder.path()}};
  }
  /// Returns the keys from 0 to 7 that the cache holds.
  static Ints keys_in(const BlockCache& cache) {
    Ints keys{0, 1, 2, 3, 4, 5, 6, 7};
    std::erase_if(keys, [&](int key) { return cache.match({key}) == 0; });
    return keys;
  }
  [[nodiscard]] int value_of(const BlockCache& cache, const BlockKey& key) const {
    cache.load({key}, {7}, stream);
    return values_of<int>(layer)[7];
  }

  const TempFolder folder;
  const Stream stream{Device::cpu()};
  const BufferView layer = tensor_of(Device::cpu(), Ints{0, 1, 2, 3, 4, 5, 6, 7});
};

TEST_F(BlockCacheTest, TheLeastRecentlyUsedGoFirstAndAPrefixLosesItsEnd) {
  const BlockCache cache = make_cache(2, 2);
  cache.store({0, 1, 2, 3, 4}, {0, 1, 2, 3, 4}, stream);
  EXPECT_EQ(cache.match({0, 1, 2, 3, 4}), 4);
  EXPECT_EQ(value_of(cache, 3), 3);
  cache.store({5}, {5}, stream);  // 1 goes to the disk, in place of 2.
  EXPECT_EQ(keys_in(cache), (Ints{0, 1, 3, 5}));
  EXPECT_EQ(value_of(cache, 1), 1);
  EXPECT_EQ(value_of(cache, 0), 0);
  EXPECT_EQ(cache.stats(), (BlockCacheStats{.host_hits = 1,
                                            .disk_hits = 2,
                                            .misses = 5,
                                            .host_evictions = 1,
                                            .disk_evictions = 1,
                                            .bytes_to_host = 12,
                                            .bytes_from_host = 4,
                                            .bytes_to_disk = 12,
                                            .bytes_from_disk = 8,
                                            .host_budget = 8,
                                            .host_bytes = 8,
                                            .disk_budget = 8,
                                            .disk_bytes = 8}));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(BlockCacheTest, HoldsAddUp) {
  const BlockCache cache = make_cache(1, 0);
  cache.store({0}, {0}, stream);
  BlockHold first = cache.hold({0});
  BlockHold second = cache.hold({0, 0});
  EXPECT_TRUE(
      throws(ErrorCode::InvalidArgument, [&] { std::ignore = cache.hold({0, 1}); }, {"key 1"}));
  first.release();
  cache.store({1}, {1}, stream);
  EXPECT_EQ(keys_in(cache), Ints{0});
  second = std::move(first);
  cache.store({1}, {1}, stream);
  EXPECT_EQ(keys_in(cache), Ints{1});
}

TEST_F(BlockCacheTest, AFullDiskLosesKeysAndFailsNothing) {
  const BlockCache cache = make_cache(1, 3);
  cache.store({0, 1}, {0, 1}, stream).synchronize();
  {
    const SystemCallHook full(
        [](const SystemCall& call) { return call.name == "pwrite" ? ENOSPC : 0; });
    cache.store({2, 3}, {2, 3}, stream).synchronize();
  }
  EXPECT_EQ(keys_in(cache), (Ints{1, 2}));
  EXPECT_EQ(cache.stats().losses, 2);
  cache.store({4, 5}, {4, 5}, stream);
  for (const int key : {1, 2, 4, 5}) EXPECT_EQ(value_of(cache, key), key);
}

TEST_F(BlockCacheTest, ALoadBehindAWriteThatFailsGetsNoOtherKeysBytes) {
  const BlockCache cache = make_cache(0, 1);
  cache.store({0}, {0}, stream).synchronize();
  const SystemCallHook full(
      [](const SystemCall& call) { return call.name == "pwrite" ? ENOSPC : 0; });
  const Gate gate(stream);
  const Event stored = cache.store({1}, {1}, stream);
  const Event loaded = cache.load({1}, {7}, Stream(Device::cpu()));
  gate.open();
  stored.synchronize();
  EXPECT_TRUE(fails(loaded, ErrorCode::Io, {"No space"}));
  EXPECT_TRUE(throws(ErrorCode::Io, [&] { read(layer); }));
}

TEST_F(BlockCacheTest, NorDoesALoadBehindAStoreThatIsRefused) {
  const Device device = make_test_device(Abilities::Full).device;
  const BufferView blocks = tensor_of(device, Ints{0, 1, 2});
  const BlockCache cache({blocks}, {sizeof(int)});
  const Stream owner(device);
  const Stream borrowed = Stream::borrow(device, owner.native_handle());
  cache.store({0}, {0}, owner).synchronize();

  std::optional<Event> loaded;
  const auto store_what_this_task_writes = [&] {
    EXPECT_TRUE(throws(ErrorCode::InvalidState, [&] { cache.store({1}, {1}, borrowed); }));
    loaded = cache.load({1}, {2}, Stream(device));
  };
  Stream(device).submit({}, {blocks.sliced(0, 1, 2)}, store_what_this_task_writes).synchronize();
  EXPECT_TRUE(fails(loaded.value(), ErrorCode::InvalidState));
  EXPECT_EQ(keys_in(cache), Ints{});
}

TEST_F(BlockCacheTest, AFailedReadLosesItsKey) {
  const BlockCache cache = make_cache(1, 2);
  cache.store({0, 1, 2}, {0, 1, 2}, stream).synchronize();
  {
    const SystemCallHook bad(
        [](const SystemCall& call) { return call.name == "pread" && call.offset == 0 ? EIO : 0; });
    EXPECT_TRUE(fails(cache.load({0, 1, 2}, {5, 6, 7}, stream), ErrorCode::Io));
  }
  stream.recover();
  EXPECT_EQ(keys_in(cache), (Ints{0, 2}));
  cache.load({2, 0, 2}, {5, 6, 7}, stream);
  EXPECT_EQ(values_of<int>(layer), (Ints{0, 1, 2, 3, 4, 2, 0, 2}));
}

#ifdef __linux__
TEST_F(BlockCacheTest, AWriteThatFailsAfterItWasAcceptedFailsEveryLaterLoad) {
  const BlockCache cache = make_cache(0, 2);
  cache.store({0, 1}, {0, 1}, stream).synchronize();
  {
    const SystemCallHook once(
        [](const SystemCall& call) { return call.name == "sync_file_range" ? EIO : 0; });
    EXPECT_TRUE(fails(cache.load({0}, {5}, stream), ErrorCode::Io));
  }
  stream.recover();
  EXPECT_TRUE(fails(cache.load({1}, {6}, stream), ErrorCode::Io));
  EXPECT_EQ(keys_in(cache), Ints{});
}
#endif

TEST_F(BlockCacheTest, StoringAPrefixAgainKeepsItsStart) {
  const BlockCache cache = make_cache(2, 0);
  cache.store({2, 3}, {2, 3}, stream);
  cache.store({1, 2, 3}, {1, 2, 3}, stream);
  EXPECT_EQ(keys_in(cache), (Ints{1, 2}));
}

TEST_F(BlockCacheTest, WithRoomToSpareAStoreWaitsForNoOtherStream) {
  const BlockCache cache = make_cache(2, 0);
  const Stream held(Device::cpu());
  const Gate gate(held);
  cache.store({1}, {0}, held);
  cache.store({1}, {5}, stream);
  EXPECT_EQ(value_of(cache, 1), 5);
}

TEST_F(BlockCacheTest, BadCallsChangeNothing) {
  using enum ErrorCode;
  const BlockCache cache = make_cache(1, 0);
  cache.store({0}, {3}, stream);
  EXPECT_TRUE(
      throws(InvalidArgument, [&] { cache.store({1, 2}, {1}, stream); }, {"2 keys", "1 block"}));
  EXPECT_TRUE(throws(OutOfRange, [&] { cache.store({1}, {8}, stream); }, {"index 8", "8 blocks"}));
  EXPECT_TRUE(throws(OutOfRange, [&] { cache.load({0}, {-1}, stream); }));
  EXPECT_TRUE(throws(InvalidArgument, [&] { cache.load({0, -5}, {0, 1}, stream); },
                     {"key -5 at position 1"}));
  EXPECT_EQ(keys_in(cache), Ints{0});
  EXPECT_EQ(values_of<int>(layer)[0], 0);
}

TEST_F(BlockCacheTest, BadLayersAndOptionsAreRefused) {
  using enum ErrorCode;
  const auto making = [](const std::vector<BufferView>& layers, const BlockCacheOptions& options) {
    return [=] { const BlockCache cache(layers, options); };
  };
  const BufferView elsewhere = tensor_of(make_test_device(Abilities::Bare).device, Ints(8));
  const int constant = 0;
  EXPECT_TRUE(throws(InvalidArgument, making({}, {64}), {"no layers"}));
  EXPECT_TRUE(throws(InvalidArgument, making({layer}, {3, 3}), {"4 bytes", "host_budget is 3"}));
  EXPECT_TRUE(throws(InvalidArgument, making({layer, layer.sliced(0, 0, 5)}, {64}),
                     {"5 blocks", "layer 1"}));
  EXPECT_TRUE(throws(InvalidArgument, making({layer.sliced(0, 0, 0)}, {64}), {"empty"}));
  EXPECT_TRUE(throws(InvalidArgument, making({layer.strided({0})}, {64}), {"overlaps itself"}));
  EXPECT_TRUE(
      throws(OutOfRange, making({layer}, {.host_budget = 64, .block_axis = 1}), {"no axis 1"}));
  EXPECT_TRUE(throws(DeviceMismatch, making({layer, elsewhere}, {64})));
  EXPECT_TRUE(throws(UsageViolation, making({BufferView::wrap(std::span(&constant, 1))}, {64})));
  EXPECT_TRUE(throws(Io, making({layer}, {0, 64, folder.path() / "absent"}), {"absent"}));
  EXPECT_TRUE(throws(OutOfMemory, making({layer}, {SIZE_MAX})));
  const BlockCache cache({elsewhere}, {64});
  EXPECT_TRUE(throws(DeviceMismatch, [&] { cache.store({0}, {0}, stream); }));
}

TEST_F(BlockCacheTest, HostMemoryIsPinnedAndEachLayerMovesAsOneBatch) {
  const auto [device, knobs] = make_test_device(Abilities::Full);
  const std::vector layers{tensor_of(device, pattern(16 * KiB), Shape{2, 8, KiB}),
                           tensor_of(device, pattern(16 * KiB), Shape{2, 8, KiB})};
  const BlockCache cache(layers, {.host_budget = MiB, .block_axis = 1});
  EXPECT_GE(knobs.pinned_bytes, MiB);
  const std::size_t submissions = knobs.copy_submissions;
  const std::size_t link_bytes = knobs.link_bytes;
  cache.store({0, 1, 2, 3}, {7, 1, 2, 4}, Stream(device)).synchronize();
  EXPECT_LE(knobs.copy_submissions - submissions, layers.size());
  EXPECT_EQ(knobs.link_bytes - link_bytes, 4 * cache.block_bytes());
}

TEST_F(BlockCacheTest, ThreadsShareOne) {
  const BlockCache cache = make_cache(2, 3);
  std::atomic<int> hits = 0;
  in_threads(4, [&](int thread) {
    const Stream own(Device::cpu());
    const BufferView block = layer.sliced(0, thread, thread + 1);
    for (int round = 0; round < 200; ++round) {
      fill(block, (round + thread) % 7, own);
      cache.store({(round + thread) % 7}, {thread}, own);
      const int key = round * 3 % 7;
      try {
        cache.load({key}, {thread}, own);
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), ErrorCode::InvalidArgument);
        continue;
      }
      ++hits;
      ASSERT_EQ(values_of<int>(block)[0], key);
    }
  });
  EXPECT_GT(hits, 0);
}

}  // namespace
}  // namespace ferry::testing
