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

/// An integer of up to 256 bits and a sign, so that a hash of any usual width fits whole.
struct BlockKey {
  template <std::integral Integer>
    requires(sizeof(Integer) <= sizeof(std::uint64_t))
  constexpr BlockKey(Integer value) noexcept : negative(std::cmp_less(value, 0)) {
    const auto bits = static_cast<std::uint64_t>(value);
    magnitude[0] = negative ? 0 - bits : bits;
  }
  constexpr explicit BlockKey(const std::array<std::uint64_t, 4>& words) noexcept
      : magnitude(words) {}

  std::array<std::uint64_t, 4> magnitude{};  ///< The least significant word first.
  bool negative = false;

  friend bool operator==(const BlockKey&, const BlockKey&) = default;
};

/// Each budget counts the bytes of whole blocks, and is never exceeded.
struct BlockCacheOptions {
  /// It is allocated at once, and pinned if the layers' device has such memory.
  std::size_t host_budget = 0;
  std::size_t disk_budget = 0;
  /// For a file with no name, which vanishes with the cache. By default, the temporary folder.
  std::filesystem::path directory = {};
  /// The axis of each layer along which its blocks lie. A negative one counts from the end.
  std::int64_t block_axis = 0;
};

struct BlockCacheStats {
  std::size_t host_hits = 0;  ///< Blocks that `load` took from the host.
  std::size_t disk_hits = 0;
  std::size_t misses = 0;          ///< Keys that `match` was given and did not count.
  std::size_t host_evictions = 0;  ///< Blocks that left the host for the disk, or for good.
  std::size_t disk_evictions = 0;
  std::size_t losses = 0;  ///< Blocks that went because a read or a write failed.

  std::size_t bytes_to_host = 0;
  std::size_t bytes_from_host = 0;
  std::size_t bytes_to_disk = 0;
  std::size_t bytes_from_disk = 0;

  std::size_t host_budget = 0;
  std::size_t host_bytes = 0;
  std::size_t disk_budget = 0;
  std::size_t disk_bytes = 0;

  friend bool operator==(const BlockCacheStats&, const BlockCacheStats&) = default;
};

/// Keeps some keys of a `BlockCache` from being evicted, until it is dropped.
class [[nodiscard]] BlockHold {
 public:
  BlockHold(BlockHold&& other) noexcept = default;
  BlockHold& operator=(BlockHold&& other) noexcept;
  ~BlockHold() { release(); }

  /// Drops it now.
  void release() noexcept;

 private:
  friend struct detail::Internal;
  friend std::string to_string(const BlockHold& hold);
  BlockHold(std::shared_ptr<detail::BlockStore> store, std::vector<BlockKey> keys) noexcept
      : store_(std::move(store)), keys_(std::move(keys)) {}

  std::shared_ptr<detail::BlockStore> store_;
  std::vector<BlockKey> keys_;
};

/// Keeps copies of an engine's KV blocks by key, in host memory and then on disk. A block is one
/// index of every layer. Keys go only during a `store`, or after a read or a write has failed.
/// Copies share one cache, which may be used from any thread.
///
/// `store` and `load` are ordered as `copy` is, and do not wait. Before anything changes, they
/// throw `InvalidArgument` unless there is an id for each key, and `OutOfRange` for a bad id.
class BlockCache {
 public:
  /// `layers` are the engine's own tensors, on one device and with as many blocks each. It keeps
  /// them alive. Throws `InvalidArgument` if neither budget holds a block, `OutOfMemory` if the
  /// host does not have its budget, and `Io` if there is a disk budget and no file can be made.
  BlockCache(List<BufferView> layers, const BlockCacheOptions& options);

  /// Copies each block under its key, in place of what that key had. Later work on `stream` may
  /// overwrite the blocks. The least recently used keys make room, and if that is not enough, the
  /// last of `keys` are left out. A disk that cannot be written loses keys, and fails nothing.
  Event store(List<BlockKey> keys, List<std::int64_t> block_ids, const Stream& stream) const;

  /// How many of the leading keys it has, counting those whose `store` is still in flight.
  [[nodiscard]] std::size_t match(List<BlockKey> keys) const;

  /// Copies what each key has into its block. Throws `InvalidArgument` if a key has gone. If a read
  /// fails, so does the event, and that key goes.
  Event load(List<BlockKey> keys, List<std::int64_t> block_ids, const Stream& stream) const;

  /// Keeps the keys from being evicted. Throws `InvalidArgument` if one has gone.
  BlockHold hold(List<BlockKey> keys) const;

  /// The size of one block, over all layers.
  [[nodiscard]] std::size_t block_bytes() const;
  [[nodiscard]] Device device() const;
  [[nodiscard]] BlockCacheStats stats() const;

 private:
  std::shared_ptr<detail::BlockStore> store_;
};

[[nodiscard]] std::string to_string(const BlockKey& key);
[[nodiscard]] std::string to_string(const BlockCacheOptions& options);
[[nodiscard]] std::string to_string(const BlockCacheStats& stats);
[[nodiscard]] std::string to_string(const BlockHold& hold);
[[nodiscard]] std::string to_string(const BlockCache& cache);

}  // namespace ferry

#pragma GCC visibility pop
