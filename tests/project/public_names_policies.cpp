#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool pages_experts = []() noexcept {
  using ferry::PagerPolicy;
  check(enumerates(
      {PagerPolicy::Auto, PagerPolicy::Sequence, PagerPolicy::Frequency, PagerPolicy::Recency}));
  const ferry::Stream stream(ferry::Device::cpu());
  const ferry::Pager pager(stream.device(), {.policy = ferry::parse_pager_policy("frequency"),
                                             .lease_timeout = std::chrono::seconds(1)});
  for (const char* key : {"a", "b"}) pager.add(key, {4}, ferry::DType::U8);
  check(!pager.try_acquire("a", stream) && !pager.cancel_prefetch("a"));
  check(pager.acquire_all({"a", "b"}, stream).size() == 2);

  ferry::Event::Callback callback = [&](const ferry::EventStatus& status) {
    check(!status.error && pager.try_acquire("a", stream, ferry::LeaseMode::ReadOnly));
  };
  stream.record().on_complete(std::move(callback)).synchronize();
  const ferry::PagerStats stats = pager.stats();
  check(stats.stream_stalls <= 1);
  check(stats.stall_time == stats.room_wait_time + stats.stream_stall_time);
  return true;
}();

}  // namespace
}  // namespace public_names
