#include "cuda_sim/driver/call.hpp"

using namespace ferry::sim;

namespace {

/// Returns the result of a marker that has been reached, and records that the host has observed it.
CUresult outcome(Call& call, const Operation& marker) {
  call.scheduler.observe(marker.frontier);
  if (const auto stream = call.scheduler.find(marker.stream)) {
    Scheduler::take_failure(*stream, marker.number);
  }
  return marker.error;
}

void report_reuse(const Call& call, std::string_view reason) {
  violation_log().add(Rule::EventReuse, call.entry.name, reason);
}

void check_no_waiter(const Call& call, const Event& event) {
  if (event.waiters > 0) report_reuse(call, "another thread is waiting for the event");
}

class Waiter {
 public:
  explicit Waiter(Event& event) : event_(event) { ++event_.waiters; }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { --event_.waiters; }

 private:
  Event& event_;
};

const Operation& timed_marker(const Event& event) {
  if (!event.marker || (event.flags & CU_EVENT_DISABLE_TIMING) != 0) {
    reject(Rule::Handle, CUDA_ERROR_INVALID_HANDLE, "an event is untimed or was never recorded");
  }
  return *event.marker;
}

CUresult elapsed_time(int since, float* milliseconds, CUevent start_handle, CUevent end_handle) {
  return serve({"cuEventElapsedTime", NeedsContext | UnsafeInCapture, since}, [&](Call& call) {
    const auto start = call.event(start_handle);
    const auto end = call.event(end_handle);
    if (start->context != end->context) {
      reject(Rule::Handle, CUDA_ERROR_INVALID_HANDLE, "the events belong to two contexts");
    }
    call.check_not_lost(*end->context);
    const std::uint64_t from = timed_marker(*start).done_at;
    const std::uint64_t to = timed_marker(*end).done_at;
    if (from == never || to == never) return CUDA_ERROR_NOT_READY;
    required(milliseconds) = static_cast<float>(static_cast<std::int64_t>(to - from)) / 1e6F;
    return CUDA_SUCCESS;
  });
}

}  // namespace

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return serve({"cuEventCreate", NeedsContext}, [&](Call& call) {
    require_flags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
    required(event) = new_handle<CUevent>();
    call.driver.events[*event] = std::make_shared<Event>(Event{&call.current(), flags});
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return serve({"cuEventDestroy", NeedsContext | Releases}, [&](Call& call) {
    check_no_waiter(call, *call.event(event));
    call.driver.events.erase(event);
  });
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
  return serve({"cuEventRecord", NeedsContext}, [&](Call& call) {
    const auto event = call.event(event_handle);
    const auto stream = call.usable_stream(stream_handle);
    if (event->context != stream->context) {
      reject(Rule::Handle, CUDA_ERROR_INVALID_HANDLE,
             "the event and stream belong to two contexts");
    }
    check_no_waiter(call, *event);
    if (event->polled && event->marker->observed_tick == never) {
      report_reuse(call, "someone is polling the event's previous record, which is now lost");
    }
    event->marker = call.enqueue(*stream);
    event->polled = false;
  });
}

CUresult cuEventQuery(CUevent handle) {
  return serve({"cuEventQuery", UnsafeInCapture | Polls}, [&](Call& call) {
    const auto event = call.event(handle);
    if (!event->marker) return call.poll(handle, {}, *event->context);
    const Operation& marker = *event->marker;
    event->polled = true;
    const CUresult state = call.poll(handle, marker.frontier, *event->context);
    return state == CUDA_SUCCESS ? outcome(call, marker) : state;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return serve({"cuEventSynchronize", NeedsContext | UnsafeInCapture}, [&](Call& call) {
    const auto event = call.event(handle);
    call.check_not_lost(*event->context);
    const auto marker = event->marker;
    if (!marker) return CUDA_SUCCESS;
    const Waiter waiter(*event);
    call.wait(marker->frontier, *event->context);
    return outcome(call, *marker);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return elapsed_time(0, milliseconds, start, end);
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return elapsed_time(12080, milliseconds, start, end);
}
