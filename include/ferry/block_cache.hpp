#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ferry/buffer_view.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/list.hpp>
#include <ferry/stream.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// The key of a cached block: a signed integer of up to 256 bits, so that a hash of any usual width
/// fits whole.
struct BlockKey {
  /// Makes a key from an integer of up to 64 bits.
  template <std::integral Integer>
    requires(sizeof(Integer) <= sizeof(std::uint64_t))
  constexpr BlockKey(Integer value) noexcept : negative(std::cmp_less(value, 0)) {
    const auto bits = static_cast<std::uint64_t>(value);
    magnitude[0] = negative ? 0 - bits : bits;
  }
  /// Makes a non-negative key from four words, with the least significant first.
  constexpr explicit BlockKey(const std::array<std::uint64_t, 4>& words) noexcept
      : magnitude(words) {}

  /// The absolute value, with the least significant word first.
  std::array<std::uint64_t, 4> magnitude{};
  /// Whether the key is below zero.
  bool negative = false;

  friend bool operator==(const BlockKey&, const BlockKey&) = default;
};

/// The options of a `BlockCache`. Each budget counts the bytes of whole blocks, and is never
/// exceeded.
struct BlockCacheOptions {
  /// The bytes of host memory to use. They are allocated when the cache is made, and are pinned if
  /// the layers' device has pinned memory.
  std::size_t host_budget = 0;
  /// The most bytes to keep on disk. With 0, no file is made.
  std::size_t disk_budget = 0;
  /// The folder for the cache's file, which has no name and vanishes with the cache. The default is
  /// the system's temporary folder.
  std::filesystem::path directory = {};
  /// The axis of each layer that numbers its blocks. A negative axis counts from the end.
  std::int64_t block_axis = 0;
};

/// A block cache's counters since it was made, and its current use of each budget.
struct BlockCacheStats {
  std::size_t host_hits = 0;       ///< Blocks that `load` took from host memory.
  std::size_t disk_hits = 0;       ///< Blocks that `load` took from the disk.
  std::size_t misses = 0;          ///< Keys that were given to `match` and were not in its count.
  std::size_t host_evictions = 0;  ///< Blocks that were moved from host to disk, or discarded.
  std::size_t disk_evictions = 0;  ///< Blocks that were discarded from the disk to make room.
  std::size_t losses = 0;          ///< Blocks that were lost because a read or a write failed.

  std::size_t bytes_to_host = 0;    ///< The bytes stored in host memory.
  std::size_t bytes_from_host = 0;  ///< The bytes loaded from host memory.
  std::size_t bytes_to_disk = 0;    ///< The bytes written to the disk.
  std::size_t bytes_from_disk = 0;  ///< The bytes loaded from the disk.

  std::size_t host_budget = 0;  ///< The host budget, in bytes.
  std::size_t host_bytes = 0;   ///< The part of the host budget that holds blocks.
  std::size_t disk_budget = 0;  ///< The disk budget, in bytes.
  std::size_t disk_bytes = 0;   ///< The part of the disk budget that holds blocks.

  friend bool operator==(const BlockCacheStats&, const BlockCacheStats&) = default;
};

/// Protects some keys of a `BlockCache` from eviction, until it is released or destroyed.
class [[nodiscard]] BlockHold {
 public:
  /// Takes over the keys that `other` holds.
  BlockHold(BlockHold&& other) noexcept = default;
  /// Releases the keys that this object held, and takes over those of `other`.
  BlockHold& operator=(BlockHold&& other) noexcept;
  /// Releases the keys.
  ~BlockHold() { release(); }

  /// Lets the keys be evicted again. Further calls do nothing.
  void release() noexcept;

 private:
  friend struct detail::Internal;
  friend std::string to_string(const BlockHold& hold);
  BlockHold(std::shared_ptr<detail::BlockStore> store, std::vector<BlockKey> keys) noexcept
      : store_(std::move(store)), keys_(std::move(keys)) {}

  std::shared_ptr<detail::BlockStore> store_;
  std::vector<BlockKey> keys_;
};

/// Keeps copies of an inference engine's KV blocks by key, in host memory and then on disk. A block
/// is one index along `block_axis` of every layer, and that index is its id. A key leaves the cache
/// only during a `store`, or after a read or a write has failed. Copies share one cache, which may
/// be used from any thread.
///
/// `store` and `load` do not wait, and are ordered against other work as `copy` is. Before anything
/// changes, they throw `InvalidArgument` unless there is one id for each key, and `OutOfRange` for
/// an id that the layers do not have.
class BlockCache {
 public:
  /// Makes an empty cache for `layers`, the engine's own tensors, and keeps those alive. They must
  /// be on one device, and have the same number of blocks. Throws `InvalidArgument` if neither
  /// budget can hold a block, `OutOfMemory` if the host budget cannot be allocated, and `Io` if
  /// there is a disk budget but no file can be made.
  BlockCache(List<BufferView> layers, const BlockCacheOptions& options);

  /// Copies each block into the cache under its key, replacing what that key had. Later work on
  /// `stream` may overwrite the blocks. The least recently used keys are evicted to make room, and
  /// if that is not enough, the last of `keys` are left out. If the disk cannot be written, keys
  /// are lost but the event does not fail.
  Event store(List<BlockKey> keys, List<std::int64_t> block_ids, const Stream& stream) const;

  /// Returns how many of `keys`, from the first on, are in the cache before one is missing. A key
  /// whose `store` is still in flight counts as present.
  [[nodiscard]] std::size_t match(List<BlockKey> keys) const;

  /// Copies the contents of each key into its block. Throws `InvalidArgument` if a key is not in
  /// the cache. If a read fails, the event fails and that key is removed.
  Event load(List<BlockKey> keys, List<std::int64_t> block_ids, const Stream& stream) const;

  /// Protects `keys` from eviction while the result lives, so that another thread's `store` cannot
  /// remove them before a `load`. Throws `InvalidArgument` if a key is not in the cache.
  BlockHold hold(List<BlockKey> keys) const;

  /// Returns the size in bytes of one block, summed over all layers.
  [[nodiscard]] std::size_t block_bytes() const;
  /// Returns the device of the layers.
  [[nodiscard]] Device device() const;
  /// Returns the cache's counters and its current use of each budget.
  [[nodiscard]] BlockCacheStats stats() const;

 private:
  std::shared_ptr<detail::BlockStore> store_;
};

/// Returns the key in decimal, or in hexadecimal if it needs more than 64 bits.
[[nodiscard]] std::string to_string(const BlockKey& key);
/// Describes the options as text, without blocking.
[[nodiscard]] std::string to_string(const BlockCacheOptions& options);
/// Describes the statistics as text, without blocking.
[[nodiscard]] std::string to_string(const BlockCacheStats& stats);
/// Describes the hold as text, without blocking.
[[nodiscard]] std::string to_string(const BlockHold& hold);
/// Describes the cache as text, without blocking.
[[nodiscard]] std::string to_string(const BlockCache& cache);

}  // namespace ferry

#pragma GCC visibility pop
