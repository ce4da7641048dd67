#include "cuda_sim/driver/call.hpp"

#include <utility>

namespace ferry::sim {
namespace {

constexpr int most_polls_after_loss = 1000;

[[noreturn]] void reject_handle(std::string_view type, const void* handle) {
  reject(Rule::Handle, CUDA_ERROR_INVALID_HANDLE,
         text(hex(address_of(handle)), " is not a live ", type));
}

[[noreturn]] void break_capture(Stream& stream, CUresult code, std::string_view reason) {
  stream.capture->invalidated = true;
  reject(Rule::Capture, code, std::string(reason));
}

}  // namespace

void Call::admit() {
  ++driver.counters.calls_to[std::string(entry.name)];
  if (!has(NeverFails)) ++driver.counters.calls;
  if (driver.profile.stub) refuse(CUDA_ERROR_STUB_LIBRARY);
  if (entry.since > driver.profile.driver_version) {
    reject(Rule::Version, CUDA_ERROR_NOT_SUPPORTED,
           text("driver ", driver.profile.driver_version, " has no version ", entry.since));
  }
  check_phase();
  if (has(NeedsContext)) {
    const Context& context = current();
    if (!has(Polls)) check_not_lost(context);
  }
  if (has(UnsafeInCapture)) check_captures();
  if (!has(NeverFails)) inject_fault();
}

void Call::check_phase() const {
  using enum Driver::Phase;
  if (driver.phase == ShuttingDown) {
    reject(Rule::Shutdown, CUDA_ERROR_DEINITIALIZED, "the driver is shutting down");
  }
  if (has(NeedsNoInit) || driver.phase == Initialized) return;
  if (driver.phase == Forked) {
    reject(Rule::Fork, CUDA_ERROR_NOT_INITIALIZED, "the process was forked after cuInit");
  }
  reject(Rule::Context, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
}

void Call::check_captures(bool in_any_mode) const {
  if (!in_any_mode && thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (CUstream handle : driver.capturing) {
    Stream& capturing = *scheduler.find(handle);
    const Stream::Capture& capture = *capturing.capture;
    const bool forbids = capture.thread == &thread
                             ? capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED
                             : capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                   thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (!forbids && !in_any_mode) continue;
    break_capture(capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "a graph is being captured, and this call is not allowed meanwhile");
  }
}

void Call::inject_fault() {
  const CUresult error = driver.call_faults.next(entry.name);
  if (error == CUDA_SUCCESS) return;
  ++driver.counters.faults_injected;
  if (is_sticky(error) && !driver.contexts.empty()) {
    scheduler.lose(thread.stack.empty() ? driver.contexts[0] : *thread.stack.back().context, error);
  }
  fail_with(error);
}

void Call::fail_with(CUresult error) {
  if (!has(Releases)) refuse(error);
  deferred_ = error;
}

CUresult Call::finish(CUresult result) {
  if (!driver.behaviour.lazy && driver.phase == Driver::Phase::Initialized) {
    // Seeds range from a device that lags far behind the host to one that keeps up with it.
    const std::uint64_t pace = 1 + driver.behaviour.seed % 4;
    for (auto steps = scheduler.random.below(pace * pace + 3); steps > 2; --steps) {
      if (!scheduler.advance({})) break;
    }
  }
  return result == CUDA_SUCCESS ? deferred_ : result;
}

CUresult Call::fail(const Refusal& refusal) const {
  if (refusal.rule) violation_log().add(*refusal.rule, entry.name, refusal.reason);
  return refusal.code;
}

Context& Call::current() {
  if (thread.stack.empty()) {
    reject(Rule::Context, CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
  }
  Context& context = *thread.stack.back().context;
  if (context.retains == 0) {
    reject(Rule::Context, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  }
  return context;
}

Context& Call::device(CUdevice ordinal) {
  if (ordinal < 0 || ordinal >= std::ssize(driver.contexts)) refuse(CUDA_ERROR_INVALID_DEVICE);
  return driver.contexts[static_cast<std::size_t>(ordinal)];
}

Context& Call::context(CUcontext handle) {
  for (Context& candidate : driver.contexts) {
    if (candidate.handle == handle && candidate.retains > 0) return candidate;
  }
  reject(Rule::Handle, CUDA_ERROR_INVALID_CONTEXT,
         text(hex(address_of(handle)), " is not a live context"));
}

std::shared_ptr<Stream> Call::stream(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) {
    handle = current().legacy_stream;
  } else if (handle == CU_STREAM_PER_THREAD) {
    CUstream& own = thread.own_streams[&current()];
    if (!own) own = scheduler.create(Stream::Kind::PerThread, current(), 0).handle;
    handle = own;
  }
  auto found = scheduler.find(handle);
  if (!found || found->destroyed) reject_handle("stream", handle);
  return found;
}

std::shared_ptr<Event> Call::event(CUevent handle) {
  const auto found = driver.events.find(handle);
  if (found == driver.events.end()) reject_handle("event", handle);
  return found->second;
}

std::shared_ptr<Stream> Call::usable_stream(CUstream handle) {
  auto found = stream(handle);
  if (!has(Polls)) check_not_lost(*found->context);
  if (found->capture) {
    break_capture(*found, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
  }
  if (Stream* capturing = implicit_capture(*found)) {
    break_capture(*capturing, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                  "the legacy stream is used while a blocking stream is being captured");
  }
  return found;
}

Stream* Call::implicit_capture(const Stream& stream) const {
  if (stream.kind != Stream::Kind::Legacy) return nullptr;
  for (CUstream handle : driver.capturing) {
    Stream& capturing = *scheduler.find(handle);
    if (capturing.context == stream.context && capturing.blocking()) return &capturing;
  }
  return nullptr;
}

void Call::check_not_lost(const Context& context) {
  if (context.loss != CUDA_SUCCESS) fail_with(context.loss);
}

std::shared_ptr<Operation> Call::enqueue(Stream& stream, Operation operation,
                                         const Frontier& after) {
  if (stream.destroyed) reject_handle("stream", stream.handle);
  operation.function = entry.name;
  if (operation.kind != Operation::Kind::Marker) {
    ++driver.counters.operations;
    operation.error = driver.operation_faults.next(entry.name);
    if (operation.error != CUDA_SUCCESS) ++driver.counters.faults_injected;
  }
  return scheduler.enqueue(stream, std::move(operation), after);
}

void Call::wait(const Frontier& goal, const Context& context) {
  // Other threads are woken only after progress. Otherwise two waiters would wake each other for
  // ever.
  bool progressed = true;
  while (context.loss == CUDA_SUCCESS && !scheduler.reached(goal)) {
    if (scheduler.advance(goal)) {
      progressed = true;
      continue;
    }
    ++driver.counters.blocked_threads;
    if (std::exchange(progressed, false)) process_.changed.notify_all();
    process_.changed.wait(lock_);
    --driver.counters.blocked_threads;
  }
  check_not_lost(context);
}

CUresult Call::synchronize(Stream& stream) {
  const Frontier goal = scheduler.frontier(stream);
  const std::uint64_t last = stream.queued;
  wait(goal, *stream.context);
  scheduler.observe(goal);
  return Scheduler::take_failure(stream, last);
}

CUresult Call::poll(const void* handle, const Frontier& goal, const Context& context) {
  if (!scheduler.reached(goal)) {
    const std::uint64_t effort = scheduler.random.below(3);
    if (effort == 1) scheduler.advance(goal);
    if (effort == 2) scheduler.pursue(goal);
  }
  if (context.loss != CUDA_SUCCESS) {
    if (++driver.polls_after_loss[handle] < most_polls_after_loss) refuse(context.loss);
    // Only success ends the caller's polling loop, which lets the test fail instead of hanging.
    driver.polls_after_loss.erase(handle);
    reject(Rule::IgnoredLoss, CUDA_SUCCESS,
           text("asked ", most_polls_after_loss, " times despite sticky error ",
                static_cast<int>(context.loss)));
  }
  if (!scheduler.reached(goal)) return CUDA_ERROR_NOT_READY;
  scheduler.observe(goal);
  return CUDA_SUCCESS;
}

void Call::stall(const Context& context) {
  ++driver.counters.device_synchronizations;
  if (driver.behaviour.stalls) wait(scheduler.frontier(context), context);
}

}  // namespace ferry::sim
