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

/// Divides a back end's allocations (*slabs*) into blocks by best fit, and merges neighbouring
/// blocks when they are returned. A block never spans two slabs. A slab is *idle* if it holds no
/// block and belongs to no arena, and the idle slabs are the pool's cache. Slabs are never
/// allocated or freed under the pool's lock.
class Pool {
  struct Slab;
  struct Segment;
  using Slabs = std::list<Slab>;
  using Segments = std::list<Segment>;
  using FreeIndex = std::multimap<std::size_t, Segments::iterator>;  // Free segments, by size.

 public:
  struct Options {
    std::string name;  ///< For messages.
    MemoryLocation location;
    std::size_t granule;         ///< Blocks are multiples of this, and aligned to it.
    std::size_t slab_alignment;  ///< Slabs are multiples of this, and aligned to it.
    std::size_t largest_slab;
    std::size_t limit;        ///< The most bytes in all slabs together.
    std::size_t cache_limit;  ///< The most bytes in idle slabs.
    /// The device rounds each slab up to a multiple of this. If it is above 1, large blocks share
    /// slabs too.
    std::size_t granularity = 1;
  };

  enum class Policy : std::uint8_t {
    /// Splits any idle slab that is not far too large, and leaves the others cached.
    Quick,
    /// For memory under a budget. Splits no idle slab much larger than a new one, and adds to
    /// the pool's total only while at most a ninth of it is idle.
    Frugal,
    /// Gives the block a slab to itself.
    Exclusive,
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

  /// Slabs that are set aside for one owner. Unused slabs stay in the arena until the pool is
  /// trimmed or the arena is destroyed. Blocks may outlive their arena.
  class Arena {
   public:
    explicit Arena(Pool& pool) noexcept : pool_(pool) {}
    Arena(const Arena&) = delete;
    Arena& operator=(const Arena&) = delete;
    ~Arena();

    /// Returns a block from the arena's present slabs, or nothing if no gap is large enough.
    std::optional<Block> reuse(std::size_t size);
    /// Adds a slab to the arena, and returns a block from it. The slab has about `slab_size` bytes
    /// if that much can be had. Throws as `Pool::allocate` does.
    Block grow(std::size_t size, std::size_t slab_size);

    /// Returns the total size of the arena's slabs.
    [[nodiscard]] std::size_t capacity() const;

   private:
    Pool& pool_;
    FreeIndex gaps_;  // Guarded by the pool's lock.
  };

  Pool(backend::Backend& backend, Options options);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  /// Every block must have been returned.
  ~Pool();

  /// Returns a block of at least `size` bytes, which must not be 0. Throws `OutOfMemory` if freeing
  /// the cache does not make room.
  Block allocate(std::size_t size, std::size_t alignment = 1, Policy policy = Policy::Quick);

  void set_limit(std::size_t bytes);
  /// Takes new slabs from `allocator`, or from the back end if that is null. Gaps in the present
  /// slabs are not used again.
  void set_allocator(std::shared_ptr<DeviceAllocator> allocator);
  /// Frees the slabs that nothing uses.
  void trim() noexcept;

  /// May ask the device how much memory is free.
  [[nodiscard]] MemoryStats stats() const;
  /// Returns the limit. If the limit is derived from the device's free memory, the active bytes are
  /// subtracted.
  [[nodiscard]] std::size_t usable_bytes() const;

 private:
  struct Segment {
    Slabs::iterator slab;
    std::size_t offset;
    std::size_t size;
    /// A segment in use holds its own node for the index, so that returning it never allocates.
    FreeIndex::node_type node;
    FreeIndex::iterator position;

    [[nodiscard]] bool is_free() const noexcept { return node.empty(); }
  };

  struct Slab {
    SlabSource source;
    backend::Allocation allocation;
    std::size_t size;
    FreeIndex* index;   // The index that lists the slab's free segments.
    Segments segments;  // In address order.

    [[nodiscard]] bool is_unused() const noexcept {
      return segments.size() == 1 && segments.front().is_free();
    }
  };

  struct Request {
    std::size_t size;
    std::size_t alignment;
    std::size_t padded_size;  // Large enough wherever a segment starts.
    FreeIndex* index;         // The index of the slabs that serve this request.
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
  void allocate_slab(Slab& slab, const Request& request, std::size_t least);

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

  /// Returns the limit that results from the device's free memory. Empty if the user has set a
  /// limit, or the free memory is unknown.
  [[nodiscard]] std::optional<std::size_t> limit_from_free_memory() const;
  void trace_occupancy() const noexcept;
  [[noreturn]] void refuse(std::size_t size, const std::string& reason) const;

  const Options options_;
  const ForkStamp fork_stamp_;

  mutable std::mutex mutex_;  // Guards everything below.
  SlabSource source_;
  Slabs busy_;  // An arena's slabs count as busy, even when they are unused.
  Slabs idle_;  // The slab to evict next comes first.
  // Small blocks have slabs of their own, so that a small block cannot keep a large slab alive.
  FreeIndex small_;
  FreeIndex large_;
  FreeIndex exclusive_;
  /// For slabs from an earlier source, which are freed as soon as they are unused.
  FreeIndex retired_;
  bool limit_is_set_ = false;
  std::size_t reserved_bytes_ = 0;
  std::size_t idle_bytes_ = 0;
  MemoryStats stats_;
};

}  // namespace ferry::detail
