#include "memory/pool.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(0)
#endif

#include "base/checked.hpp"
#include "base/trace.hpp"

namespace ferry::detail {
namespace {

constexpr std::size_t largest_small_block = 256 * KiB;
constexpr std::size_t small_slab_size = 2 * MiB;
/// A block keeps its whole slab alive. So an idle slab is not split if the remainder would be over
/// this many times the block, or over an eighth of the limit.
constexpr std::size_t largest_split_ratio = 64;
/// On a device that rounds slabs up, a new slab is sized so that its blocks leave at most this
/// fraction of it unused.
constexpr std::size_t leftover_share = 32;
/// On such a device, a new slab also adds at least this fraction to the pool. So slabs become large
/// compared with blocks, whatever the mix of sizes.
constexpr std::size_t growth_share = 64;
/// `growth_share` makes a slab no larger than this many blocks, because any one block keeps the
/// whole slab alive.
constexpr std::size_t most_blocks_for_growth = 16;
/// A user's allocator has its own cache, which the rest of their program can use too, so the pool
/// caches little.
constexpr std::size_t cache_beside_allocator = 32 * MiB;
/// How many free segments, which may be too badly aligned, are tried before a segment that is sure
/// to fit.
constexpr int alignment_tries = 8;

/// Returns the distance from `offset` to the next aligned address.
std::size_t padding(const backend::Allocation& slab, std::size_t offset, std::size_t alignment) {
  const void* base = slab.host ? slab.host : slab.address;
  return -(reinterpret_cast<std::uintptr_t>(base) + offset) & (alignment - 1);
}

/// Tells AddressSanitizer which bytes of a slab are in use.
void set_accessible([[maybe_unused]] const backend::Allocation& slab,
                    [[maybe_unused]] std::size_t offset, [[maybe_unused]] std::size_t size,
                    bool accessible) noexcept {
  if (!slab.host) return;
  ASAN_UNPOISON_MEMORY_REGION(slab.host + offset, accessible ? size : 0);
  if (!accessible) ASAN_POISON_MEMORY_REGION(slab.host + offset, size);
}

}  // namespace

Pool::Block::Block(Block&& other) noexcept
    : pool_(std::exchange(other.pool_, nullptr)), segment_(other.segment_) {}

Pool::Block& Pool::Block::operator=(Block&& other) noexcept {
  Block taken(std::move(other));
  std::swap(pool_, taken.pool_);
  std::swap(segment_, taken.segment_);
  return *this;
}

Pool::Block::~Block() {
  if (pool_ && !pool_->fork_stamp_.inherited()) pool_->release(segment_);
}

const backend::Allocation& Pool::Block::allocation() const noexcept {
  return segment_->slab->allocation;
}

std::size_t Pool::Block::offset() const noexcept { return segment_->offset; }

Pool::Arena::~Arena() {
  if (pool_.fork_stamp_.inherited()) return;
  Lock lock(pool_.mutex_);
  pool_.reclaim([this](const Slab& slab) { return slab.index == &gaps_; });
  const Slabs evicted = pool_.evict(0);
  lock.unlock();
  free_slabs(evicted);
}

std::optional<Pool::Block> Pool::Arena::reuse(std::size_t size) {
  const Request request = pool_.make_request(size, gaps_);
  const Lock lock(pool_.mutex_);
  return pool_.reuse(request, gaps_, SIZE_MAX);
}

Pool::Block Pool::Arena::grow(std::size_t size, std::size_t slab_size) {
  const Request request = pool_.make_request(size, gaps_);
  Lock lock(pool_.mutex_);
  const std::size_t wanted =
      round_up(std::max(slab_size, pool_.least_slab(request)), pool_.slab_unit());
  if (pool_.set_aside(wanted, gaps_)) {
    if (auto block = pool_.reuse(request, gaps_, SIZE_MAX)) return std::move(*block);
  }
  // `Quick` keeps the pool's cache, because freeing it may wait for the whole device.
  return pool_.grow(lock, request, wanted, Policy::Quick);
}

std::size_t Pool::Arena::capacity() const {
  const Lock lock(pool_.mutex_);
  std::size_t bytes = 0;
  for (const Slab& slab : pool_.busy_) bytes += slab.index == &gaps_ ? slab.size : 0;
  return bytes;
}

Pool::Pool(backend::Backend& backend, Options options)
    : options_(std::move(options)), source_(backend, options_.location) {
  stats_.limit_bytes = options_.limit;
}

Pool::~Pool() { trim(); }

Pool::Block Pool::allocate(std::size_t size, std::size_t alignment, Policy policy) {
  const Request request = make_request(size, alignment, policy);
  Lock lock(mutex_);
  const std::size_t spare = policy == Policy::Frugal ? request.size / 16
                                                     : std::min(request.size * largest_split_ratio,
                                                                stats_.limit_bytes / 8);
  const std::size_t wanted = best_slab(request);
  const std::size_t largest_idle =
      request.index == &small_ ? wanted : std::max(wanted, least_slab(request) + spare);
  if (auto block = reuse(request, *request.index, largest_idle)) return std::move(*block);
  return grow(lock, request, wanted, policy);
}

void Pool::set_limit(std::size_t bytes) {
  Lock lock(mutex_);
  stats_.limit_bytes = bytes;
  limit_is_set_ = true;
  const Slabs evicted = evict(0);
  lock.unlock();
  free_slabs(evicted);
}

void Pool::set_allocator(std::shared_ptr<DeviceAllocator> allocator) {
  Lock lock(mutex_);
  // `earlier` is destroyed outside the lock, because it may hold the last reference to the user's
  // allocator.
  const SlabSource earlier = std::exchange(source_, source_.with(std::move(allocator)));
  reclaim([this](const Slab& slab) { return slab.source != source_; });
  const Slabs evicted = evict_down_to(0);
  lock.unlock();
  free_slabs(evicted);
}

void Pool::trim() noexcept {
  Lock lock(mutex_);
  reclaim([](const Slab& slab) { return slab.is_unused(); });
  const Slabs evicted = evict_down_to(0);
  lock.unlock();
  free_slabs(evicted);
}

MemoryStats Pool::stats() const {
  const std::optional<std::size_t> limit = limit_from_free_memory();
  const Lock lock(mutex_);
  MemoryStats stats = stats_;
  stats.cached_bytes = reserved_bytes_ - stats.active_bytes;
  if (limit) stats.limit_bytes = std::max(*limit, reserved_bytes_);
  return stats;
}

std::size_t Pool::usable_bytes() const {
  const std::optional<std::size_t> limit = limit_from_free_memory();
  const Lock lock(mutex_);
  return limit ? *limit - std::min(*limit, stats_.active_bytes) : stats_.limit_bytes;
}

// This limit is reported but not enforced. The figure may be out of date, and the device itself
// refuses what it does not have.
std::optional<std::size_t> Pool::limit_from_free_memory() const {
  Lock lock(mutex_);
  if (limit_is_set_) return std::nullopt;
  const SlabSource source = source_;
  const std::size_t reserved = reserved_bytes_;
  lock.unlock();
  const std::optional<std::size_t> unused = source.free_bytes();
  if (!unused) return std::nullopt;
  return std::min(options_.limit, reserved + std::min(*unused, options_.limit));
}

Pool::Request Pool::make_request(std::size_t size, std::size_t alignment, Policy policy) {
  alignment = std::max(alignment, options_.granule);
  const std::size_t slab_padding = alignment - std::min(alignment, options_.slab_alignment);
  if (size > options_.largest_slab || slab_padding > options_.largest_slab - size) {
    refuse(size, concat("no allocation can be larger than ", options_.largest_slab, " bytes"));
  }
  Request request{round_up(size, options_.granule), alignment};
  request.padded_size = request.size + alignment - options_.granule;
  request.index = request.padded_size <= largest_small_block ? &small_ : &large_;
  if (policy == Policy::Exclusive) request.index = &exclusive_;
  return request;
}

Pool::Request Pool::make_request(std::size_t size, FreeIndex& arena) {
  Request request = make_request(size, 1, Policy::Frugal);
  request.index = &arena;
  return request;
}

bool Pool::is_of_arena(const Slab& slab) const noexcept {
  return slab.index != &small_ && slab.index != &large_ && slab.index != &exclusive_ &&
         slab.index != &retired_;
}

std::optional<Pool::Block> Pool::reuse(const Request& request, FreeIndex& index,
                                       std::size_t largest_idle) {
  // After the limit has been lowered, filling a gap in a busy slab could exceed it.
  if (stats_.active_bytes + request.size > stats_.limit_bytes) return std::nullopt;

  const auto fits = [&request](const Segment& segment) {
    return padding(segment.slab->allocation, segment.offset, request.alignment) + request.size <=
           segment.size;
  };
  if (request.index == &exclusive_) {
    const auto [first, last] = exclusive_.equal_range(least_slab(request));
    const auto idle = std::find_if(first, last, [&](const auto& free) {
      return free.second->slab->is_unused() && fits(*free.second);
    });
    return idle == last ? std::nullopt : std::optional(carve(idle->second, request));
  }

  auto candidate = index.lower_bound(request.size);
  for (int tries = 1; candidate != index.end(); ++tries) {
    const Segment& segment = *candidate->second;
    if (segment.slab->is_unused() && segment.size > largest_idle) break;
    if (fits(segment)) return carve(candidate->second, request);
    candidate =
        tries < alignment_tries ? std::next(candidate) : index.lower_bound(request.padded_size);
  }
  return std::nullopt;
}

std::size_t Pool::slab_unit() const noexcept {
  return std::max(options_.slab_alignment, options_.granularity);
}

std::size_t Pool::least_slab(const Request& request) const noexcept {
  const std::size_t promised = source_.has_allocator() ? options_.granule : options_.slab_alignment;
  const std::size_t slab_padding = request.alignment - std::min(request.alignment, promised);
  return round_up(request.size + slab_padding, slab_unit());
}

/// Returns the ideal size of a new slab, which further blocks of the requested size would fill.
std::size_t Pool::best_slab(const Request& request) const noexcept {
  const std::size_t least = least_slab(request);
  if (request.index == &exclusive_) return least;
  if (request.padded_size <= largest_small_block) return std::max(least, small_slab_size);
  if (options_.granularity == 1) return least;

  const std::size_t block = request.padded_size;
  const std::size_t for_growth = reserved_bytes_ / growth_share / block;
  for (auto count = std::clamp<std::size_t>(for_growth, 1, most_blocks_for_growth);; ++count) {
    const std::size_t size = round_up(count * block, slab_unit());
    if (size - count * block <= size / leftover_share) return size;
  }
}

/// Adds a slab of about `wanted` bytes and returns a block from it. Releases `lock` while it
/// allocates.
Pool::Block Pool::grow(Lock& lock, const Request& request, std::size_t wanted, Policy policy) {
  const std::size_t least = least_slab(request);
  const std::size_t busy_bytes = reserved_bytes_ - idle_bytes_;
  const std::size_t room = stats_.limit_bytes - std::min(stats_.limit_bytes, busy_bytes);
  if (least > room) {
    // The pool is at its limit, so a gap in a busy slab of either size class is acceptable.
    for (FreeIndex* index : {&small_, &large_}) {
      if (auto block = reuse(request, *index, 0)) return std::move(*block);
    }
    lock.unlock();
    trim();
    refuse(request.size, "the pool is at its limit");
  }
  // A slab for one size of block must leave room under the limit for other sizes.
  const bool for_size_class = request.index == &small_ || request.index == &large_;
  const std::size_t most = std::min(for_size_class ? room / 4 : room, options_.largest_slab);
  std::size_t size = round_up(wanted, slab_unit());
  if (size > most)
    size = for_size_class ? least : std::max(least, most / slab_unit() * slab_unit());

  Slabs fresh;
  Slab& slab = fresh.emplace_back(Slab{source_, {}, size, request.index});
  slab.segments.push_back(new_segment(fresh.begin(), 0, size));
  const Slabs evicted = evict(size, policy);
  reserved_bytes_ += size;
  lock.unlock();
  free_slabs(evicted);

  const Failure failure = attempt([&] { allocate_slab(slab, request, least); });
  lock.lock();
  reserved_bytes_ -= failure ? size : size - slab.size;
  throw_if(failure);
  const auto whole = slab.segments.begin();
  whole->size = slab.size;
  if (slab.source != source_) slab.index = &retired_;
  list_as_free(whole);
  if (is_of_arena(slab)) {
    busy_.splice(busy_.end(), fresh);
  } else {
    idle_.splice(idle_.end(), fresh);
    idle_bytes_ += slab.size;
  }
  ++stats_.device_allocations;
  return carve(whole, request);
}

/// Allocates the slab's memory. If the device is short of memory, this first frees the cache, and
/// then halves the slab down to `least`.
void Pool::allocate_slab(Slab& slab, const Request& request, std::size_t least) {
  for (bool trimmed = false;; trimmed = true) {
    const Failure failure = attempt([&] { slab.allocation = slab.source.allocate(slab.size); });
    if (!failure) break;
    if (failure->code() != ErrorCode::OutOfMemory) throw_if(failure);
    if (!trimmed) {
      trim();
    } else if (slab.size > least) {
      slab.size = std::max(least, round_up(slab.size / 2, slab_unit()));
    } else {
      refuse(request.size, failure->what());
    }
  }
  set_accessible(slab.allocation, 0, slab.size, false);
}

/// Makes a block from a free segment. What is left on either side stays free.
Pool::Block Pool::carve(Segments::iterator segment, const Request& request) {
  const auto slab = segment->slab;
  const std::size_t before = padding(slab->allocation, segment->offset, request.alignment);
  const std::size_t start = segment->offset + before;
  const std::size_t after = segment->size - before - request.size;

  // All that can throw comes before anything changes.
  Segments head;
  Segments tail;
  if (before > 0) head.push_back(new_segment(slab, segment->offset, before));
  if (after > 0) tail.push_back(new_segment(slab, start + request.size, after));

  if (slab->is_unused() && !is_of_arena(*slab)) {
    busy_.splice(busy_.end(), idle_, slab);
    idle_bytes_ -= slab->size;
  }
  unlist(segment);
  segment->offset = start;
  segment->size = request.size;
  if (before > 0) list_as_free(head.begin());
  if (after > 0) list_as_free(tail.begin());
  slab->segments.splice(segment, head);
  slab->segments.splice(std::next(segment), tail);

  stats_.active_bytes += request.size;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.active_bytes);
  ++stats_.active_allocations;
  trace_occupancy();
  set_accessible(slab->allocation, start, request.size, true);
  return {*this, segment};
}

void Pool::release(Segments::iterator segment) noexcept {
  const auto slab = segment->slab;
  set_accessible(slab->allocation, segment->offset, segment->size, false);

  Lock lock(mutex_);
  stats_.active_bytes -= segment->size;
  --stats_.active_allocations;
  trace_occupancy();
  const auto absorb = [&](Segments::iterator neighbour) {
    if (!neighbour->is_free()) return;
    unlist(neighbour);
    segment->offset = std::min(segment->offset, neighbour->offset);
    segment->size += neighbour->size;
    slab->segments.erase(neighbour);
  };
  if (segment != slab->segments.begin()) absorb(std::prev(segment));
  if (std::next(segment) != slab->segments.end()) absorb(std::next(segment));
  list_as_free(segment);
  if (!slab->is_unused() || is_of_arena(*slab)) return;

  make_idle(slab);
  const Slabs evicted =
      slab->index == &retired_ ? evict_down_to(idle_bytes_ - slab->size) : evict(0);
  lock.unlock();
  free_slabs(evicted);
}

Pool::Segment Pool::new_segment(Slabs::iterator slab, std::size_t offset, std::size_t size) {
  FreeIndex scratch;
  return {slab, offset, size, scratch.extract(scratch.emplace()), {}};
}

void Pool::list_as_free(Segments::iterator segment) noexcept {
  FreeIndex& index = *segment->slab->index;
  segment->node.key() = segment->size;
  segment->node.mapped() = segment;
  // The segment goes first among those of its size, because the block freed last is the likeliest
  // to be in the processor's cache.
  segment->position = index.insert(index.lower_bound(segment->size), std::move(segment->node));
}

void Pool::unlist(Segments::iterator segment) noexcept {
  segment->node = segment->slab->index->extract(segment->position);
}

void Pool::relist(Slab& slab, FreeIndex& index) noexcept {
  FreeIndex& earlier = *std::exchange(slab.index, &index);
  for (Segment& segment : slab.segments) {
    if (segment.is_free()) segment.position = index.insert(earlier.extract(segment.position));
  }
}

void Pool::make_idle(Slabs::iterator slab) noexcept {
  // A slab that cannot stay cached goes to the front, so that evicting it does not push out all the
  // others.
  const bool goes_first = slab->size > cache_limit() || slab->index == &retired_;
  idle_.splice(goes_first ? idle_.begin() : idle_.end(), busy_, slab);
  idle_bytes_ += slab->size;
}

/// Gives an arena an idle slab of exactly `size` bytes, such as an earlier arena's. Returns false
/// if there is none.
bool Pool::set_aside(std::size_t size, FreeIndex& arena) noexcept {
  const auto slab = std::ranges::find(idle_, size, &Slab::size);
  if (slab == idle_.end()) return false;
  relist(*slab, arena);
  busy_.splice(busy_.end(), idle_, slab);
  idle_bytes_ -= size;
  return true;
}

/// Moves the chosen busy slabs to the index of large blocks, or retires them if their source has
/// been replaced. Those that are unused become idle.
template <class Predicate>
void Pool::reclaim(Predicate chosen) noexcept {
  for (auto next = busy_.begin(); next != busy_.end();) {
    const auto slab = next++;
    if (!chosen(*slab)) continue;
    relist(*slab, slab->source == source_ ? large_ : retired_);
    if (slab->is_unused()) make_idle(slab);
  }
}

std::size_t Pool::cache_limit() const noexcept {
  return std::min(options_.cache_limit,
                  source_.has_allocator() ? cache_beside_allocator : SIZE_MAX);
}

/// Removes idle slabs until the cache is within its limit and `room` more bytes fit under the
/// pool's limit. The caller frees the returned slabs after unlocking.
Pool::Slabs Pool::evict(std::size_t room, Policy policy) noexcept {
  const std::size_t needed = reserved_bytes_ - idle_bytes_ + room;
  const std::size_t spare = stats_.limit_bytes - std::min(stats_.limit_bytes, needed);
  // Even `Frugal` keeps some idle slabs. Otherwise blocks of several sizes would evict each other's
  // slabs in turn, and each would take fresh memory.
  const std::size_t worth_keeping =
      policy == Policy::Frugal ? std::max(needed / 8, idle_bytes_ - std::min(room, idle_bytes_))
                               : cache_limit();
  return evict_down_to(std::min({spare, cache_limit(), worth_keeping}));
}

Pool::Slabs Pool::evict_down_to(std::size_t idle_bytes) noexcept {
  Slabs evicted;
  while (idle_bytes_ > idle_bytes) {
    const auto slab = idle_.begin();
    unlist(slab->segments.begin());
    idle_bytes_ -= slab->size;
    reserved_bytes_ -= slab->size;
    evicted.splice(evicted.end(), idle_, slab);
    trace_occupancy();
  }
  return evicted;
}

void Pool::free_slabs(const Slabs& slabs) noexcept {
  for (const Slab& slab : slabs) {
    set_accessible(slab.allocation, 0, slab.size, true);
    slab.source.free(slab.allocation);
  }
}

void Pool::trace_occupancy() const noexcept {
  if (!trace::is_on()) return;
  trace::occupancy(options_.name, stats_.active_bytes, reserved_bytes_ - stats_.active_bytes);
}

void Pool::refuse(std::size_t size, const std::string& reason) const {
  const MemoryStats now = stats();
  fail(ErrorCode::OutOfMemory, "allocate: ", size, " bytes requested on ", options_.name, " with ",
       now.active_bytes, " in use, ", now.cached_bytes, " in gaps between those, and a limit of ",
       now.limit_bytes, ": ", reason);
}

}  // namespace ferry::detail
