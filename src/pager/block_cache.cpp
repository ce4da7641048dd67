#include <algorithm>
#include <iomanip>
#include <sstream>

#include <ferry/block_cache.hpp>

#include "pager/block_store.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"

namespace ferry {

using namespace detail;

BlockHold& BlockHold::operator=(BlockHold&& other) noexcept {
  if (this != &other) {
    release();
    store_ = std::move(other.store_);
    keys_ = std::move(other.keys_);
  }
  return *this;
}

void BlockHold::release() noexcept {
  if (const auto store = std::move(store_)) store->release(keys_);
}

BlockCache::BlockCache(List<BufferView> layers, const BlockCacheOptions& options)
    : store_(std::make_shared<BlockStore>(layers, options)) {}

Event BlockCache::store(List<BlockKey> keys, List<std::int64_t> block_ids,
                        const Stream& stream) const {
  return alive(store_, "BlockCache").store(keys, block_ids, Internal::timeline(stream));
}

std::size_t BlockCache::match(List<BlockKey> keys) const {
  return alive(store_, "BlockCache").match(keys);
}

Event BlockCache::load(List<BlockKey> keys, List<std::int64_t> block_ids,
                       const Stream& stream) const {
  return alive(store_, "BlockCache").load(keys, block_ids, Internal::timeline(stream));
}

BlockHold BlockCache::hold(List<BlockKey> keys) const {
  std::vector kept(keys.begin(), keys.end());
  alive(store_, "BlockCache").hold(kept);
  return Internal::make<BlockHold>(store_, std::move(kept));
}

std::size_t BlockCache::block_bytes() const {
  return alive(store_, "BlockCache").layers().block_bytes();
}

Device BlockCache::device() const { return alive(store_, "BlockCache").layers().device().device(); }

BlockCacheStats BlockCache::stats() const { return alive(store_, "BlockCache").stats(); }

std::string to_string(const BlockKey& key) {
  const char* sign = key.negative ? "-" : "";
  std::size_t top = key.magnitude.size() - 1;
  while (top > 0 && key.magnitude.at(top) == 0) --top;
  if (top == 0) return concat(sign, key.magnitude[0]);
  std::ostringstream text;
  text << sign << "0x" << std::hex << std::setfill('0') << key.magnitude.at(top);
  while (top-- > 0) text << std::setw(16) << key.magnitude.at(top);
  return text.str();
}

std::string to_string(const BlockCacheOptions& options) {
  return concat("BlockCacheOptions(host budget ", options.host_budget, ", disk budget ",
                options.disk_budget, ", directory ", quote(options.directory.string()),
                ", block axis ", options.block_axis, ')');
}

std::string to_string(const BlockCacheStats& stats) {
  return concat("BlockCacheStats(host: ", stats.host_hits, " hits, ", stats.host_evictions,
                " evictions, ", stats.host_bytes, " of ", stats.host_budget,
                " bytes; disk: ", stats.disk_hits, " hits, ", stats.disk_evictions, " evictions, ",
                stats.disk_bytes, " of ", stats.disk_budget, " bytes; ", stats.misses, " misses, ",
                stats.losses, " losses)");
}

std::string to_string(const BlockHold& hold) {
  return hold.store_ ? concat("BlockHold(", hold.keys_.size(), " keys)") : "BlockHold(released)";
}

std::string to_string(const BlockCache& cache) {
  return describe("BlockCache", [&] {
    return concat(cache.device(), ", blocks of ", cache.block_bytes(), " bytes");
  });
}

}  // namespace ferry
