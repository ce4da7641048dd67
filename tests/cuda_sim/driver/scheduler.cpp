#include "cuda_sim/driver/scheduler.hpp"

#include <utility>

#include "cuda_sim/driver/faults.hpp"
#include "cuda_sim/driver/violations.hpp"

namespace ferry::sim {
namespace {

constexpr std::uint64_t step_nanoseconds = 500;

void merge_queued(Frontier& into, const Stream& stream) {
  if (!stream.unobserved.empty()) merge(into, stream.unobserved.back()->frontier);
}

}  // namespace

Stream& Scheduler::create(Stream::Kind kind, Context& context, unsigned flags) {
  const auto stream = std::make_shared<Stream>();
  stream->kind = kind;
  stream->context = &context;
  stream->flags = flags;
  stream->gate = all_held_ ? 0 : never;
  return *(streams_[stream->handle] = stream);
}

void Scheduler::destroy(Stream& stream) {
  stream.destroyed = true;
  stream.capture.reset();
  if (stream.unobserved.empty()) streams_.erase(streams_.find(stream.handle));
}

std::shared_ptr<Stream> Scheduler::find(CUstream handle) const {
  const auto found = streams_.find(handle);
  return found == streams_.end() ? nullptr : found->second;
}

Frontier Scheduler::frontier(const Stream& stream) const {
  Frontier result;
  merge_queued(result, stream);
  if (stream.kind == Stream::Kind::Legacy) {
    for (const auto& [handle, other] : streams_) {
      if (other->context == stream.context && other->blocking()) merge_queued(result, *other);
    }
  } else if (stream.blocking()) {
    merge_queued(result, *streams_.at(stream.context->legacy_stream));
  }
  return result;
}

Frontier Scheduler::frontier(const Context& context) const {
  Frontier result;
  for (const auto& [handle, stream] : streams_) {
    if (stream->context == &context) merge_queued(result, *stream);
  }
  return result;
}

std::shared_ptr<Operation> Scheduler::enqueue(Stream& stream, Operation operation,
                                              const Frontier& after) {
  operation.frontier = frontier(stream);
  merge(operation.frontier, after);
  std::erase_if(operation.frontier, [&](const auto& entry) {
    const auto other = find(entry.first);
    return !other || other->observed >= entry.second;
  });
  operation.stream = stream.handle;
  operation.number = operation.frontier[stream.handle] = ++stream.queued;
  hazards.queued(operation);
  if (operation.kind == Operation::Kind::Copy) {
    counters_.most_copies_in_flight =
        std::max(counters_.most_copies_in_flight, ++copies_in_flight_);
  }
  busy_[stream.handle] = &stream;
  return stream.unobserved.emplace_back(std::make_shared<Operation>(std::move(operation)));
}

bool Scheduler::reached(const Frontier& goal) const {
  return std::ranges::all_of(goal, [&](const auto& entry) {
    const auto busy = busy_.find(entry.first);
    return busy == busy_.end() || busy->second->done >= entry.second;
  });
}

bool Scheduler::can_run(const Stream& stream) const {
  if (stream.done >= stream.gate) return false;
  return std::ranges::all_of(stream.operation(stream.done + 1).frontier, [&](const auto& entry) {
    const auto busy = busy_.find(entry.first);
    return busy == busy_.end() || busy->second == &stream || busy->second->done >= entry.second;
  });
}

bool Scheduler::advance(const Frontier& goal) {
  std::vector<Stream*> ready;
  for (const auto& [handle, stream] : busy_) {
    const bool wanted = !behaviour_.lazy || includes(goal, handle, stream->done + 1);
    if (wanted && can_run(*stream)) ready.push_back(stream);
  }
  if (ready.empty()) return false;
  run(*ready[random.below(ready.size())]);
  return true;
}

void Scheduler::pursue(const Frontier& goal) {
  while (!reached(goal) && advance(goal)) {
  }
}

void Scheduler::run(Stream& stream) {
  Operation& operation = stream.operation(stream.done + 1);
  now_ += step_nanoseconds;
  if (operation.kind == Operation::Kind::Marker) {
    if (stream.failure) operation.error = stream.failure->error;
  } else if (operation.error == CUDA_SUCCESS) {
    try {
      const Operation::Progress progress = operation.advance(operation);
      now_ += progress.nanoseconds;
      if (!progress.done) return;
    } catch (const Refusal& refusal) {
      if (refusal.rule) violation_log().add(*refusal.rule, operation.function, refusal.reason);
      operation.error = refusal.code;
    }
  }

  if (is_sticky(operation.error)) {
    lose(*stream.context, operation.error);
    return;
  }
  if (operation.kind != Operation::Kind::Marker && operation.error != CUDA_SUCCESS &&
      !stream.failure) {
    stream.failure = {operation.error, operation.number};
  }
  finish(stream);
}

void Scheduler::finish(Stream& stream) {
  Operation& operation = stream.operation(++stream.done);
  operation.done_at = now_;
  operation.advance = nullptr;
  hazards.done(operation);
  if (stream.done == stream.queued) busy_.erase(stream.handle);
}

void Scheduler::observe(const Frontier& goal) {
  for (const auto& [handle, number] : goal) {
    const auto stream = find(handle);
    if (!stream) continue;
    for (; stream->observed < number; ++stream->observed) {
      if (stream->unobserved.front()->kind == Operation::Kind::Copy) --copies_in_flight_;
      hazards.observed(stream->unobserved.front());
      stream->unobserved.pop_front();
    }
    if (stream->destroyed && stream->unobserved.empty()) streams_.erase(handle);
  }
}

CUresult Scheduler::take_failure(Stream& stream, std::uint64_t number) {
  if (!stream.failure || stream.failure->number > number) return CUDA_SUCCESS;
  const CUresult error = std::exchange(stream.failure, std::nullopt)->error;
  for (std::uint64_t later = stream.done + 1; later <= stream.queued; ++later) {
    Operation& operation = stream.operation(later);
    if (operation.kind == Operation::Kind::Marker) operation.error = error;
  }
  return error;
}

void Scheduler::lose(Context& context, CUresult error) {
  for (Context& victim : contexts_) {
    if (victim.loss != CUDA_SUCCESS || (&victim != &context && !behaviour_.loss_spreads)) continue;
    victim.loss = error;
    abandon(victim);
  }
}

void Scheduler::abandon(const Context& context) {
  Frontier abandoned;
  for (const auto& [handle, stream] : streams_) {
    if (stream->context != &context) continue;
    for (const auto& operation : stream->unobserved) Hazards::stop_watching(*operation);
    while (stream->done < stream->queued) finish(*stream);
    abandoned[handle] = stream->queued;
  }
  observe(abandoned);
}

void Scheduler::set_all_held(bool held) {
  all_held_ = held;
  for (const auto& [handle, stream] : streams_) stream->gate = held ? stream->done : never;
}

}  // namespace ferry::sim
