#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool knows_blocks = []() noexcept {
  const ferry::Stream stream(ferry::Device::cpu());
  std::vector<int> pool{0, 1, 2, 3};
  std::vector<int> picked(2);
  std::vector<int> first{0};
  const auto layer = ferry::BufferView::wrap(std::span(pool)).shaped({2, 2});
  const auto column = ferry::BufferView::wrap(std::span(picked)).shaped({2, 1});
  const auto index = ferry::BufferView::wrap(std::span(first));
  gather(column, layer, {1}, stream, 1);
  scatter(layer, column, index, stream, -1);
  gather(column, layer, index, stream, 1);
  scatter(layer, column, {1}, stream, 1).synchronize();
  check(pool == std::vector<int>{1, 1, 3, 3});

  const ferry::BlockCacheOptions options{
      .host_budget = 8, .disk_budget = 0, .directory = {}, .block_axis = 1};
  const ferry::BlockCache cache({layer}, options);
  const ferry::BlockKey key(std::array<std::uint64_t, 4>{1, 2, 3, 4});
  check(key != 1 && key.magnitude[3] == 4 && ferry::BlockKey(-1).negative);
  cache.store({key}, {0}, stream);
  ferry::BlockHold hold = cache.hold({key});
  check(cache.match({key, 2}) == 1);
  cache.load({key}, {1}, stream).synchronize();
  hold = cache.hold({});
  hold.release();
  check(cache.block_bytes() == 8 && cache.device() == ferry::Device::cpu());
  check(cache.stats() == ferry::BlockCacheStats{.host_hits = 1,
                                                .disk_hits = 0,
                                                .misses = 1,
                                                .host_evictions = 0,
                                                .disk_evictions = 0,
                                                .losses = 0,
                                                .bytes_to_host = 8,
                                                .bytes_from_host = 8,
                                                .bytes_to_disk = 0,
                                                .bytes_from_disk = 0,
                                                .host_budget = 8,
                                                .host_bytes = 8,
                                                .disk_budget = 0,
                                                .disk_bytes = 0});
  check(prints(key, options, hold, cache, cache.stats()));
  return true;
}();

}  // namespace
}  // namespace public_names
