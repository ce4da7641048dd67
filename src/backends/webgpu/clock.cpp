#include "backends/webgpu/clock.hpp"

namespace ferry::webgpu {
namespace {

constexpr std::size_t stamp_size = sizeof(std::uint64_t);

/// `WGPUPassTimestampWrites`, which in release 27 has another name and lacks the first field.
struct TimestampWrites {
  [[nodiscard]] auto for_release(const Release& release) const noexcept {
    const void* start = this;
    if (!release.timestamp_writes_are_chained) start = static_cast<const void*>(&query_set);
    return static_cast<decltype(WGPUComputePassDescriptor::timestampWrites)>(start);
  }

  WGPUChainedStruct* next;
  WGPUQuerySet query_set;
  std::uint32_t index_at_beginning;
  std::uint32_t index_at_end;
};

}  // namespace

std::unique_ptr<DeviceClock> DeviceClock::open(const Context& context) {
  const Api& api = context.api();
  const auto timestamps = static_cast<WGPUFeatureName>(api.release.timestamp_query);
  if (!api.device_has_feature(context.device(), timestamps)) return nullptr;
  // Apple's GPUs have the feature, but report zero for an empty pass, and under macOS 26 for any
  // pass. So one query is tried first.
  auto clock = std::make_unique<DeviceClock>(context);
  std::uint64_t ticks = 0;
  clock->stamp(ticks).deliver();
  return ticks == 0 ? nullptr : std::move(clock);
}

DeviceClock::DeviceClock(const Context& context)
    : ring_(context, WGPUMapMode_Read, stamp_size),
      tick_(context.api().timestamp_period(context.queue())) {
  Session session(context);
  const Api& api = session.api();
  const WGPUQuerySetDescriptor descriptor{.type = WGPUQueryType_Timestamp, .count = 1};
  query_ = own(api.query_set_create(session.device(), &descriptor), api.query_set_release);
  resolved_ =
      session.create_buffer(stamp_size, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
}

Readback DeviceClock::stamp(std::uint64_t& ticks) {
  const auto query = [this](Session& session, WGPUBuffer slot) {
    const Api& api = session.api();
    const TimestampWrites at_end{nullptr, query_.get(), WGPU_QUERY_SET_INDEX_UNDEFINED, 0};
    const WGPUComputePassDescriptor empty{.timestampWrites = at_end.for_release(api.release)};
    api.pass_end(own(api.pass_begin(session.encoder(), &empty), api.pass_release).get());
    api.resolve_queries(session.encoder(), query_.get(), 0, 1, resolved_.get(), 0);
    session.copy({slot, 0}, {resolved_.get(), 0}, stamp_size);
  };
  return {ring_, stamp_size, query, {reinterpret_cast<std::byte*>(&ticks), {{0, 0, stamp_size}}}};
}

std::chrono::duration<double> DeviceClock::between(std::uint64_t start,
                                                   std::uint64_t end) const noexcept {
  return tick_ * static_cast<double>(static_cast<std::int64_t>(end - start));
}

}  // namespace ferry::webgpu
