#include <map>
#include <numeric>
#include <random>
#include <set>

#include "conformance/fixture.hpp"
#include "support/checkpoint_files.hpp"

namespace ferry::conformance {
namespace {

using BlockIds = std::vector<std::int64_t>;

/// An engine's layers, with their blocks along axis 1. They differ in dtype, size and layout. A
/// block's contents are named by a seed.
class KvPool {
 public:
  static constexpr std::int64_t blocks = 6;

  KvPool(const Device& device, std::int64_t width) {
    const auto make = [&](DType dtype, const Shape& shape) {
      const Bytes zeros(byte_size(shape, dtype));
      return BufferView(testing::buffer_of(device, zeros)).typed(dtype).shaped(shape);
    };
    layers = {make(DType::U8, {1, blocks, 3}), make(DType::F16, {2, blocks, width}),
              make(DType::I32, {blocks, width, 2}).permuted({2, 0, 1}).sliced(1, {}, {}, -1)};
  }

  [[nodiscard]] std::size_t block_bytes() const { return contents(0).size(); }

  [[nodiscard]] Bytes contents(unsigned seed) const {
    return pattern(3 + 12 * static_cast<std::size_t>((*layers[1].shape())[2]), seed);
  }

  void write(std::int64_t block, unsigned seed, const Stream& stream) const {
    const Buffer packed = testing::buffer_of(Device::cpu(), contents(seed));
    for (const auto& [part, bytes] : parts(block, packed)) copy(part, bytes, stream);
  }

  /// What the block has at this point of the stream.
  [[nodiscard]] Buffer snapshot(std::int64_t block, const Stream& stream) const {
    Buffer packed = testing::allocate(Device::cpu(), block_bytes());
    for (const auto& [part, bytes] : parts(block, packed)) copy(bytes, part, stream);
    return packed;
  }

  std::vector<BufferView> layers;

 private:
  [[nodiscard]] std::vector<CopyPair> parts(std::int64_t block, const Buffer& packed) const {
    std::vector<CopyPair> pairs;
    std::size_t offset = 0;
    for (const BufferView& layer : layers) {
      const BufferView part = layer.sliced(1, block, block + 1);
      const std::size_t size = byte_size(*part.shape(), *part.dtype());
      pairs.emplace_back(part, BufferView(packed, std::exchange(offset, offset + size), size));
    }
    return pairs;
  }
};

/// Random calls on a cache and on a plain dictionary. The cache may forget a key only as its rules
/// allow, and whatever it has must be what the dictionary has.
class BlockProgram {
 public:
  static constexpr int key_count = 9;

  BlockProgram(const Device& device, std::int64_t width, std::size_t host_blocks,
               std::size_t disk_blocks)
      : random_(static_cast<unsigned>(host_blocks * 100 + disk_blocks)),
        pool_(device, width),
        capacity_(host_blocks + disk_blocks),
        cache_(pool_.layers, {host_blocks * pool_.block_bytes() + 2,
                              disk_blocks * pool_.block_bytes(), folder_.path(), 1}),
        streams_{Stream(device), Stream(device)} {
    for (std::int64_t block = 0; block < KvPool::blocks; ++block) write(block);
  }

  void run(int steps) {
    constexpr std::array choices{&BlockProgram::store, &BlockProgram::store, &BlockProgram::load,
                                 &BlockProgram::load,  &BlockProgram::hold,  &BlockProgram::stall};
    for (int step = 0; step < steps; ++step) {
      SCOPED_TRACE(step);
      (this->*choices.at(below(choices.size())))();
      for (int key = 0; key < key_count; ++key) {
        ASSERT_EQ(cache_.match({key}), dictionary_.count(key)) << key;
      }
      const BlockCacheStats stats = cache_.stats();
      ASSERT_LE(stats.host_bytes, stats.host_budget);
      ASSERT_LE(stats.disk_bytes, stats.disk_budget);
      ASSERT_EQ(stats.host_bytes + stats.disk_bytes, dictionary_.size() * cache_.block_bytes());
    }
    gates_.clear();
    for (std::int64_t block = 0; block < KvPool::blocks; ++block) expect_later(block);
    for (const auto& [snapshot, seed] : expected_) {
      ASSERT_TRUE(same_bytes(read(snapshot), pool_.contents(seed)));
    }
    for (const Stream& stream : streams_) stream.synchronize();
    EXPECT_EQ(cache_.stats().losses, 0);
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  const Stream& any_stream() { return streams_.at(below(streams_.size())); }
  std::int64_t any_block() { return static_cast<std::int64_t>(below(KvPool::blocks)); }

  std::vector<int> present_keys() {
    std::vector<int> keys(dictionary_.empty() ? 0 : below(4));
    for (int& key : keys) {
      key = std::next(dictionary_.begin(), static_cast<int>(below(dictionary_.size())))->first;
    }
    return keys;
  }
  static std::vector<BlockKey> as_keys(const std::vector<int>& keys) {
    return {keys.begin(), keys.end()};
  }

  void write(std::int64_t block) {
    pool_.write(block, engine_[block] = ++last_seed_, any_stream());
  }
  void expect_later(std::int64_t block) {
    expected_.emplace_back(pool_.snapshot(block, any_stream()), engine_[block]);
  }

  void store() {
    std::vector<int> keys(below(6));
    BlockIds ids;
    for (int& key : keys) {
      key = static_cast<int>(below(key_count));
      ids.push_back(any_block());
      dictionary_[key] = engine_[ids.back()];
    }
    cache_.store(as_keys(keys), ids, any_stream());
    if (!ids.empty()) write(ids.front());

    const std::size_t wanted = dictionary_.size();
    std::erase_if(dictionary_, [&](const auto& entry) { return cache_.match({entry.first}) == 0; });
    EXPECT_EQ(dictionary_.size(), std::min(wanted, capacity_));
    for (const int key : held_keys_) EXPECT_TRUE(dictionary_.contains(key)) << key;
    std::set<int> kept(held_keys_.begin(), held_keys_.end());
    kept.insert(keys.begin(), keys.end());
    if (kept.size() <= capacity_) {
      EXPECT_EQ(cache_.match(as_keys(keys)), keys.size());
    }
  }

  void load() {
    const std::vector<int> keys = present_keys();
    BlockIds ids;
    for (const int key : keys) engine_[ids.emplace_back(any_block())] = dictionary_.at(key);
    cache_.load(as_keys(keys), ids, any_stream());
    for (const std::int64_t block : ids) expect_later(block);
  }

  void hold() {
    held_keys_ = present_keys();
    hold_ = cache_.hold(as_keys(held_keys_));
  }

  /// Blocks a stream, so that later work queues behind it, or unblocks all the streams.
  void stall() {
    if (below(3) == 0) return gates_.clear();
    gates_.emplace_back(any_stream());
  }

  std::mt19937 random_;
  const TempFolder folder_;
  const KvPool pool_;
  const std::size_t capacity_;
  const BlockCache cache_;
  const std::array<Stream, 2> streams_;
  std::map<int, unsigned> dictionary_;
  std::map<std::int64_t, unsigned> engine_;
  unsigned last_seed_ = 0;
  std::vector<int> held_keys_;
  std::optional<BlockHold> hold_;
  std::vector<std::pair<Buffer, unsigned>> expected_;
  std::vector<Gate> gates_;
};

class BlockCaches : public Conformance {
 protected:
  [[nodiscard]] BlockCache make_cache(std::size_t host_blocks, std::size_t disk_blocks) const {
    for (unsigned block = 0; block < KvPool::blocks; ++block) pool.write(block, block, stream);
    return {pool.layers,
            {host_blocks * pool.block_bytes(), disk_blocks * pool.block_bytes(), folder.path(), 1}};
  }
  [[nodiscard]] ::testing::AssertionResult has(std::int64_t block, unsigned seed) const {
    return same_bytes(read(pool.snapshot(block, Stream(device))), pool.contents(seed));
  }

  const TempFolder folder;
  const KvPool pool{device, 600};
};

TEST_P(BlockCaches, AgreeWithAPlainDictionary) {
  for (const auto& [width, host_blocks, disk_blocks] :
       {std::tuple(600, 3U, 4U), {5, 1U, 2U}, {600, 4U, 0U}, {7, 0U, 5U}}) {
    SCOPED_TRACE(::testing::Message()
                 << host_blocks << " on the host, " << disk_blocks << " on disk");
    BlockProgram(device, width, host_blocks, disk_blocks).run(60);
  }
}

TEST_P(BlockCaches, AStoreHoldsUpNoWorkOnOtherBlocks) {
  const BlockCache cache = make_cache(4, 0);
  cache.store({1}, {1}, stream).synchronize();
  const Gate gate(stream);
  const Event stored = cache.store({2, 3, 4}, {0, 2, 5}, stream);
  cache.load({1}, {3}, other).synchronize();
  EXPECT_TRUE(has(3, 1));
  EXPECT_TRUE(stays_pending(stored));
}

TEST_P(BlockCaches, AStoreThatFailsLosesOnlyItsKeys) {
  for (const auto& [host_blocks, disk_blocks] : {std::pair(3U, 0U), {1U, 2U}, {0U, 3U}}) {
    const BlockCache cache = make_cache(host_blocks, disk_blocks);
    cache.store({0, 1, 2}, {0, 1, 2}, stream).synchronize();
    const Stream failing(device);
    const Gate gate(failing);
    fail_on(failing);
    const Event stored = cache.store({7, 8}, {3, 4}, failing);
    // The slot still has another key's bytes.
    const Event loaded = cache.load({8}, {5}, Stream(device));
    gate.open();
    EXPECT_TRUE(fails(stored, TaskFailed));
    EXPECT_TRUE(fails(loaded, TaskFailed));
    EXPECT_EQ(cache.match({7}) + cache.match({8}), 0);
    EXPECT_EQ(cache.stats().losses, 2);

    cache.store({8}, {4}, stream);
    cache.load({0, 8}, {5, 3}, stream);
    EXPECT_TRUE(has(5, 0));
    EXPECT_TRUE(has(3, 4));
  }
}

FERRY_RUN_ON_SUBJECTS(BlockCaches);

}  // namespace
}  // namespace ferry::conformance
