#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include <ferry/backend.hpp>
#include <ferry/memory.hpp>

#include "base/process.hpp"
#include "memory/slab_source.hpp"

namespace ferry::detail {

/// Divides a back end's allocations (slabs) among buffers, by best fit, and merges what comes back.
/// A block never spans two slabs. Slabs are never allocated or freed under the pool's lock.
class Pool {
  struct Slab;
  struct Segment;
  using Slabs = std::list<Slab>;
  using Segments = std::list<Segment>;
  using FreeIndex = std::multimap<std::size_t, Segments::iterator>;  // By size.

 public:
  struct Options {
    std::string name;  ///< For messages.
    MemoryLocation location;
    std::size_t granule;         ///< Blocks are multiples of this, and aligned to it.
    std::size_t slab_alignment;  ///< Slabs are multiples of this, and aligned to it.
    std::size_t largest_slab;
    std::size_t limit;        ///< On all slabs together.
    std::size_t cache_limit;  ///< On the slabs that nothing uses.
    /// What the device rounds a slab up to. If it is above 1, large blocks share slabs too.
    std::size_t granularity = 1;
  };

  enum class Policy : std::uint8_t {
    Quick,      ///< Splits any idle slab that is not far too large, and leaves the others cached.
    Frugal,     ///< Splits none, and grows only while at most a ninth is idle: for budgets.
    Exclusive,  ///< No other block lies in its slab.
  };

  /// Memory that returns to its pool when destroyed.
  class Block {
   public:
    Block() noexcept = default;
    Block(Block&& other) noexcept;
    Block& operator=(Block&& other) noexcept;
    ~Block();

    [[nodiscard]] const backend::Allocation& allocation() const noexcept;
    [[nodiscard]] std::size_t offset() const noexcept;

   private:
    friend class Pool;
    Block(Pool& pool, Segments::iterator segment) noexcept : pool_(&pool), segment_(segment) {}

    Pool* pool_ = nullptr;
    Segments::iterator segment_;
  };

  /// Slabs that are set aside for one owner. They stay when they fall idle, until the pool is
  /// trimmed or this is destroyed. Its blocks may outlive it.
  class Arena {
   public:
    explicit Arena(Pool& pool) noexcept : pool_(pool) {}
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena();

    /// Empty if no gap in its slabs is large enough.
    std::optional<Block> reuse(std::size_t size);
    /// Carves the block from a new slab, which is of about `slab_size` if that much can be had.
    /// Throws as `Pool::allocate` does.
    Block grow(std::size_t size, std::size_t slab_size);

    /// The size of its slabs together.
    [[nodiscard]] std::size_t capacity() const;

   private:
    Pool& pool_;
    FreeIndex gaps_;  // Guarded by the pool's lock.
  };

  Pool(backend::Backend& backend, Options options);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  /// Every block has been returned.
  ~Pool();

  /// At least `size` bytes, which is not 0. Throws `OutOfMemory` once giving the cache back has not
  /// helped.
  Block allocate(std::size_t size, std::size_t alignment = 1, Policy policy = Policy::Quick);

  void set_limit(std::size_t bytes);
  /// Takes new slabs from `allocator`, or from the back end if it is null. The gaps in the present
  /// ones are not used again.
  void set_allocator(std::shared_ptr<DeviceAllocator> allocator);
  /// Frees the slabs that nothing uses.
  void trim() noexcept;

  /// It may ask the device what is free.
  [[nodiscard]] MemoryStats stats() const;
  /// The limit, less the active bytes if it follows the memory that is free.
  [[nodiscard]] std::size_t usable_bytes() const;

 private:
  struct Segment {
    Slabs::iterator slab;
    std::size_t offset;
    std::size_t size;
    /// A segment in use holds its own node of the index, so that returning it cannot fail.
    FreeIndex::node_type node;
    FreeIndex::iterator position;

    [[nodiscard]] bool is_free() const noexcept { return node.empty(); }
  };

  struct Slab {
    SlabSource source;
    backend::Allocation allocation;
    std::size_t size;
    FreeIndex* index;   // Where its free segments are listed.
    Segments segments;  // In address order.

    [[nodiscard]] bool is_unused() const noexcept {
      return segments.size() == 1 && segments.front().is_free();
    }
  };

  struct Request {
    std::size_t size;
    std::size_t alignment;
    std::size_t padded_size;  // Enough at any granule's alignment.
    FreeIndex* index;         // Of the slabs that are meant for it.
  };

  using Lock = std::unique_lock<std::mutex>;

  Request make_request(std::size_t size, std::size_t alignment, Policy policy);
  Request make_request(std::size_t size, FreeIndex& arena);
  [[nodiscard]] bool is_of_arena(const Slab& slab) const noexcept;
  std::optional<Block> reuse(const Request& request, FreeIndex& index, std::size_t largest_idle);
  Block carve(Segments::iterator segment, const Request& request);
  void release(Segments::iterator segment) noexcept;

  [[nodiscard]] std::size_t slab_unit() const noexcept;
  [[nodiscard]] std::size_t least_slab(const Request& request) const noexcept;
  [[nodiscard]] std::size_t best_slab(const Request& request) const noexcept;
  Block grow(Lock& lock, const Request& request, std::size_t wanted, Policy policy);
  void fill_slab(Slab& slab, const Request& request, std::size_t least);

  static Segment new_segment(Slabs::iterator slab, std::size_t offset, std::size_t size);
  static void list_as_free(Segments::iterator segment) noexcept;
  static void unlist(Segments::iterator segment) noexcept;

  static void relist(Slab& slab, FreeIndex& index) noexcept;
  void make_idle(Slabs::iterator slab) noexcept;
  bool set_aside(std::size_t size, FreeIndex& arena) noexcept;
  template <class Predicate>
  void reclaim(Predicate chosen) noexcept;
  [[nodiscard]] std::size_t cache_limit() const noexcept;
  Slabs evict(std::size_t room, Policy policy = Policy::Quick) noexcept;
  Slabs evict_down_to(std::size_t idle_bytes) noexcept;
  static void free_slabs(const Slabs& slabs) noexcept;

  /// The limit that follows the memory that is free, unless one was set or that is not known.
  [[nodiscard]] std::optional<std::size_t> following_limit() const;
  void trace_occupancy() const noexcept;
  [[noreturn]] void refuse(std::size_t size, const std::string& reason) const;

  const Options options_;
  const ForkStamp fork_stamp_;

  mutable std::mutex mutex_;  // Guards everything below.
  SlabSource source_;
  Slabs busy_;  // An arena's count as busy, used or not.
  Slabs idle_;  // The longest idle first.
  // Small blocks have slabs of their own, so that one of them cannot keep a large slab alive.
  FreeIndex small_;
  FreeIndex large_;
  FreeIndex exclusive_;
  FreeIndex retired_;  // Of slabs from an earlier source, which go as soon as they are unused.
  bool limit_is_set_ = false;
  std::size_t reserved_bytes_ = 0;
  std::size_t idle_bytes_ = 0;
  MemoryStats stats_;
};

}  // namespace ferry::detail
