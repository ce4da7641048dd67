#include "backends/cuda/marker.hpp"

#include <bit>
#include <utility>

#include "base/error.hpp"
#include "base/parking.hpp"

namespace ferry::cuda {

EventPool::EventPool(const Context& context, bool timed)
    : context_(context),
      flags_(CU_EVENT_BLOCKING_SYNC | (timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING)) {}

EventPool::~EventPool() {
  if (spare_.empty()) return;
  context_.clean_up([this] {
    for (CUevent event : spare_) context_.api().event_destroy.succeeds(event);
  });
}

CUevent EventPool::take() {
  if (const std::lock_guard lock(mutex_); spare_.empty()) {
    spare_.reserve(std::bit_ceil(++made_));  // So that `put_back` never allocates.
  } else {
    CUevent event = spare_.back();
    spare_.pop_back();
    return event;
  }
  CUevent event = nullptr;
  context_.api().event_create(&event, flags_);
  return event;
}

void EventPool::put_back(CUevent event) noexcept {
  const std::lock_guard lock(mutex_);
  spare_.push_back(event);
}

Marker::Marker(std::shared_ptr<EventPool> pool, CUstream stream)
    : context_(pool->context()), event_(nullptr, {std::move(pool)}) {
  event_.reset(event_.get_deleter().pool->take());
  context_.api().event_record(event(), stream);
}

void Marker::wait() {
  const Api& api = context_.api();
  const auto reached = [&] {
    const CUresult state = api.event_query.result(event());
    if (state != CUDA_ERROR_NOT_READY) api.event_query.check(state);
    return state == CUDA_SUCCESS;
  };
  const auto sleep = [&] { api.event_synchronize(event()); };

  const detail::Failure failure = detail::attempt([&] {
    const Context::Scope scope(context_);
    if (!detail::spin_until(reached)) sleep();
  });
  // If the driver call failed, and not the device, then the work may still be running.
  if (failure && failure->code() != ErrorCode::DeviceLost) context_.clean_up(sleep);
  detail::throw_if(failure);
}

std::chrono::duration<double> Marker::since(const backend::Marker& start) const {
  const Context::Scope scope(context_);
  float elapsed = 0;
  context_.api().event_elapsed_time(&elapsed, static_cast<const Marker&>(start).event(), event());
  return std::chrono::duration<float, std::milli>(elapsed);
}

}  // namespace ferry::cuda
