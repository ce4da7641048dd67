#include "runtime/open_device.hpp"

#include <algorithm>
#include <bit>

#include "base/checked.hpp"
#include "base/system.hpp"
#include "runtime/registry.hpp"
#include "runtime/staging_depth.hpp"

namespace ferry::detail {
namespace {

using backend::Execution;

constexpr std::size_t cache_share = 8;  // A pool keeps at most this fraction of its memory idle.
constexpr std::size_t most_spare_queues = 16;

backend::Description checked(backend::Description description) {
  const DeviceInfo& info = description.info;
  const auto require = [](bool holds, const char* what) {
    if (!holds) fail(ErrorCode::InvalidArgument, "the back end's description needs ", what);
  };
  require(info.total_memory > 0 && info.max_allocation > 0, "total_memory and max_allocation");
  require(std::has_single_bit(info.alignment) &&
              std::has_single_bit(description.allocation_alignment) &&
              info.alignment <= description.allocation_alignment,
          "alignments that are powers of two, with allocation_alignment the larger");
  require(std::has_single_bit(description.allocation_granularity),
          "an allocation_granularity that is a power of two");
  require(!description.locations.empty(), "a location");
  for (const auto& memory : {description.transfer, description.managed}) {
    require(!memory || (std::has_single_bit(memory->granularity) &&
                        std::ranges::count(description.locations, memory->location) > 0),
            "transfer memory in one of its locations, with a granularity that is a power of two");
  }
  return description;
}

Pool::Options pool_options(const OpenDevice& device, MemoryLocation location) {
  const backend::Description& description = device.description();
  const bool on_device = location == MemoryLocation::Device || location == MemoryLocation::Unified;
  // The cap leaves room to round any permitted size up without overflow.
  const std::size_t memory =
      std::min(on_device ? description.info.total_memory : usable_memory(), SIZE_MAX / 4);
  const bool is_host_memory = !on_device || description.info.backend == EventBackend::Cpu;
  const bool main = location == description.locations.front();
  return {
      .name = main ? device.device().name() : concat(device.device(), " (", location, ')'),
      .location = location,
      .granule = description.info.alignment,
      .slab_alignment = description.allocation_alignment,
      .largest_slab = std::min(memory, description.info.max_allocation),
      .limit = memory,
      .cache_limit = memory / cache_share / (is_host_memory ? local_ranks() : 1),
      .granularity = location == MemoryLocation::Device ? description.allocation_granularity : 1};
}

Pool::Options staging_options(const OpenDevice& staged, const OpenDevice& source) {
  Pool::Options options = pool_options(source, source.description().transfer->location);
  options.name = concat("the staging memory of ", staged.device());
  options.cache_limit = std::min(options.cache_limit, staging_cache_size());
  return options;
}

}  // namespace

OpenDevice::Resources::Resources(OpenDevice& device) : pins(device.backend()) {
  for (const MemoryLocation location : device.description().locations) {
    pools.push_back(std::make_unique<Pool>(device.backend(), pool_options(device, location)));
  }
  if (device.description().transfer && &device != &host_device()) {
    direct_staging.emplace(device.backend(), staging_options(device, device));
  }
  pageable_staging.emplace(host_device().backend(), staging_options(device, host_device()));
  spare_queues.reserve(most_spare_queues);
}

OpenDevice::OpenDevice(Device device, std::unique_ptr<backend::Backend> backend)
    : device_(device), backend_(std::move(backend)), description_(checked(backend_->describe())) {}

void OpenDevice::check_not_inherited() const {
  if (execution() == Execution::Host || !fork_stamp_.inherited()) return;
  fail(ErrorCode::InvalidState, device_,
       " was opened before fork(), so the child cannot use it; start the child with exec or spawn");
}

void OpenDevice::check_usable() const {
  check_not_inherited();
  throw_if(loss());
}

MemoryLocation OpenDevice::nearest(MemoryLocation wanted) const noexcept {
  using enum MemoryLocation;
  const auto& served = description_.locations;
  if (std::ranges::count(served, wanted) > 0) return wanted;
  if (wanted == Device) return served.front();
  // Every other location is a request for memory that the host can see.
  for (const MemoryLocation other : {DeviceHost, HostCached, Unified, Host}) {
    if (std::ranges::count(served, other) > 0) return other;
  }
  return served.front();
}

Pool& OpenDevice::pool(MemoryLocation wanted) {
  const auto& served = description_.locations;
  return *resources().pools[as_size(std::ranges::find(served, nearest(wanted)) - served.begin())];
}

Pool* OpenDevice::direct_staging() {
  std::optional<Pool>& pool = resources().direct_staging;
  return pool ? &*pool : nullptr;
}

Pool& OpenDevice::pageable_staging() { return *resources().pageable_staging; }

void OpenDevice::note_staging_fallback() { ++resources().staging_fallbacks; }

std::size_t OpenDevice::staging_bytes() {
  std::size_t bytes = backend_->staging_bytes();
  for (const Pool* staging : {direct_staging(), &pageable_staging()}) {
    const MemoryStats part = staging ? staging->stats() : MemoryStats();
    bytes += part.active_bytes + part.cached_bytes;
  }
  return bytes;
}

MemoryStats OpenDevice::memory_stats(MemoryLocation wanted) {
  MemoryStats stats = pool(wanted).stats();
  stats.staging_bytes = staging_bytes();
  stats.staging_fallbacks = resources().staging_fallbacks;
  return stats;
}

void OpenDevice::trim() {
  Resources& own = resources();
  for (const auto& pool : own.pools) pool->trim();
  if (own.direct_staging) own.direct_staging->trim();
  own.pageable_staging->trim();
  backend_->trim();

  std::vector<std::unique_ptr<backend::Queue>> spare;
  spare.reserve(most_spare_queues);
  const std::lock_guard lock(own.mutex);
  spare.swap(own.spare_queues);
}

std::shared_ptr<backend::Queue> OpenDevice::lease_queue() {
  // The host's queues have no state, and sharing spares would make every copy take a lock.
  if (execution() == Execution::Host) return backend_->make_queue();

  Resources& own = resources();
  std::unique_ptr<backend::Queue> queue;
  if (const std::lock_guard lock(own.mutex); !own.spare_queues.empty()) {
    queue = std::move(own.spare_queues.back());
    own.spare_queues.pop_back();
  }
  if (!queue) queue = guard([this] { return backend_->make_queue(); });
  return {queue.release(), QueueReturn{this, true}};
}

std::shared_ptr<backend::Queue> OpenDevice::borrow_queue(void* native_handle) {
  check_not_inherited();
  auto queue = guard([&] { return backend_->borrow_queue(native_handle); });
  return {queue.release(), QueueReturn{this, false}};
}

void OpenDevice::never_reuse(const std::shared_ptr<backend::Queue>& queue) noexcept {
  std::get_deleter<QueueReturn>(queue)->reusable = false;
}

void OpenDevice::QueueReturn::operator()(backend::Queue* queue) const noexcept {
  if (device->fork_stamp_.inherited()) return;
  std::unique_ptr<backend::Queue> owned(queue);
  if (!reusable) return;
  Resources& own = device->resources();
  const std::lock_guard lock(own.mutex);
  if (own.spare_queues.size() < most_spare_queues) own.spare_queues.push_back(std::move(owned));
}

Failure OpenDevice::issue(backend::Queue& queue, std::shared_ptr<backend::Marker>& marker,
                          FunctionRef<void()> commands, bool timed) noexcept {
  const auto dispose = [this](backend::Marker* unused) {
    if (!fork_stamp_.inherited()) delete unused;
  };
  std::unique_ptr<backend::Marker, std::decay_t<decltype(dispose)>> placed(nullptr, dispose);

  const Failure refused = attempt([&] { guard(commands); });
  const Failure unmarked = attempt([&] {
    placed.reset(guard([&] { return queue.mark(timed); }).release());
    if (placed) marker = std::move(placed);
  });
  // The marker could not be handed over for lack of memory, so wait for it here.
  if (placed) attempt([&] { placed->wait(); });
  return refused ? refused : unmarked;
}

PinTable& OpenDevice::pins() { return resources().pins; }

Stream OpenDevice::default_stream() {
  Resources& own = resources();
  if (const std::lock_guard lock(own.mutex); own.default_stream) return *own.default_stream;
  const Stream fresh(device_);
  const std::lock_guard lock(own.mutex);
  if (!own.default_stream) own.default_stream = fresh;
  return *own.default_stream;
}

OpenDevice::Resources& OpenDevice::resources() {
  check_not_inherited();
  return resources_.get(*this);
}

void OpenDevice::lose() noexcept {
  if (losing_.test_and_set()) return;
  loss_ = current_failure();
  lost_.store(true, std::memory_order_release);
}

}  // namespace ferry::detail
