// Runs committed command buffers, as late as it can and on the thread that waits for them.

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <optional>

#include "metal_double/objects.hpp"

namespace ferry::metal_double {
namespace {

struct State {
  std::condition_variable_any changed;
  std::vector<CommandQueue*> busy_queues;
  double clock = 1000;
  int copies_until_fault = -1;  // A negative value means that no copy fails.
  Fault copy_fault = Fault::PageFault;
  bool refuses_commit = false;
};

State& state() {
  static auto* const gpu = new State;
  return *gpu;
}

void abort_with(CommandBuffer& buffer, Fault fault) {
  buffer.commands.clear();
  buffer.fault = fault;
}

void finish(CommandBuffer& buffer) {
  const std::optional<Fault> fault = buffer.fault;
  buffer.status = fault ? CommandBuffer::failed : CommandBuffer::completed;
  if (fault) {
    buffer.error = &buffer.hold(*make_error(static_cast<std::ptrdiff_t>(*fault), "injected fault"));
  }

  CommandQueue& queue = *buffer.queue;
  --queue.unfinished;
  std::erase(queue.committed, &buffer);
  if (queue.committed.empty()) std::erase(state().busy_queues, &queue);
  buffer.release();
  wake_all();
}

bool conflict(const Operation& a, const Operation& b) {
  const auto race = [](const Extent& written, const Extent& touched) {
    return written.overlaps(touched) && !written.buffer->tracked;
  };
  return race(a.written, b.written) || race(a.written, b.read) || race(b.written, a.read);
}

bool follows(const CommandBuffer& buffer, const Pass& pass, const CommandQueue::Unordered& other) {
  if (pass.waits_for != nullptr && pass.waits_for == other.pass.updates) {
    return other.owner->position <= buffer.position;
  }
  return std::ranges::any_of(buffer.passed_waits, [&](const Wait& wait) {
    return other.covered_by.event == wait.event && other.covered_by.value <= wait.value;
  });
}

/// Metal may overlap the passes of a queue, unless a fence, an event or hazard tracking forbids it.
void check_order(const CommandBuffer& buffer, const Pass& pass) {
  for (const CommandQueue::Unordered& other : buffer.queue->unordered) {
    if (follows(buffer, pass, other)) continue;
    for (const Operation& before : other.pass.operations) {
      for (const Operation& after : pass.operations) {
        require(!conflict(before, after), "nothing orders two passes over untracked bytes");
      }
    }
  }
}

bool is_faults_turn() {
  int& countdown = state().copies_until_fault;
  return std::exchange(countdown, std::max(countdown - 1, -1)) == 0;
}

std::optional<Fault> run(CommandBuffer& buffer, Pass& pass) {
  check_order(buffer, pass);
  if (buffer.start_time == 0) buffer.start_time = ++state().clock;
  buffer.end_time = state().clock += pass_time;
  for (const auto& [written, read, run_it] : pass.operations) {
    if (read.buffer != nullptr && is_faults_turn()) {
      std::memcpy(written.bytes(), read.bytes(), written.size / 2);
      return state().copy_fault;
    }
    run_it();
  }
  buffer.queue->unordered.push_back({&buffer, std::move(pass)});
  return std::nullopt;
}

/// A signal comes after the earlier passes of its own command buffer, and of no other.
void signal(const CommandBuffer& buffer, const Signal& signal) {
  for (CommandQueue::Unordered& earlier : buffer.queue->unordered) {
    if (earlier.owner == &buffer && !earlier.covered_by.event) earlier.covered_by = signal;
  }
  signal.event->set_value(std::max(signal.event->value, signal.value));
}

/// Runs a command buffer until it ends or must wait. Says whether anything happened.
bool advance(CommandBuffer& buffer) {
  const std::size_t left = buffer.commands.size();
  std::optional<Fault> fault;
  if (buffer.device->revoked) fault = Fault::AccessRevoked;
  for (; !fault && !buffer.commands.empty(); buffer.commands.pop_front()) {
    auto& command = buffer.commands.front();
    if (const auto* wait = std::get_if<Wait>(&command)) {
      if (wait->event->value < wait->value) break;
      buffer.passed_waits.push_back(*wait);
    }
    if (const auto* its_signal = std::get_if<Signal>(&command)) signal(buffer, *its_signal);
    if (auto* pass = std::get_if<Pass>(&command)) fault = run(buffer, *pass);
  }
  if (fault) abort_with(buffer, *fault);
  return buffer.commands.size() < left;
}

/// A wait holds back only its own command buffer. The newest command buffer that can run goes
/// first, to expose any missing ordering. Command buffers still complete in the order of their
/// commits.
bool advance(CommandQueue& queue) {
  if (queue.committed.empty()) return false;
  if (std::any_of(queue.committed.rbegin(), queue.committed.rend(),
                  [](CommandBuffer* buffer) { return advance(*buffer); })) {
    return true;
  }
  if (!queue.committed.front()->commands.empty()) return false;
  finish(*queue.committed.front());
  return true;
}

bool advance_any() {
  const std::vector<CommandQueue*> busy = state().busy_queues;
  return std::ranges::any_of(busy, [](CommandQueue* queue) { return advance(*queue); });
}

}  // namespace

void schedule(CommandBuffer& buffer) {
  CommandQueue& queue = *buffer.queue;
  if (queue.committed.empty()) state().busy_queues.push_back(&queue);
  queue.committed.push_back(&buffer);
  buffer.position = queue.commits++;
  buffer.retain();
  if (std::exchange(state().refuses_commit, false)) {
    abort_with(buffer, Fault::PageFault);
    finish(buffer);
  }
  wake_all();
}

void run_until(CommandQueue& queue, const std::function<bool()>& done) {
  while (!done()) {
    if (!advance(queue) && !advance_any()) state().changed.wait(global_lock());
  }
}

void wake_all() { state().changed.notify_all(); }

std::size_t expire_waits() {
  const std::lock_guard lock(global_lock());
  while (advance_any()) {
  }
  std::size_t expired = 0;
  for (const CommandQueue* queue : state().busy_queues) {
    for (CommandBuffer* buffer : queue->committed) {
      if (buffer->commands.empty()) continue;
      abort_with(*buffer, Fault::Timeout);
      ++expired;
    }
  }
  wake_all();
  return expired;
}

void fail_copy(int spared, Fault fault) {
  const std::lock_guard lock(global_lock());
  state().copies_until_fault = spared;
  state().copy_fault = fault;
}

void refuse_next_commit() {
  const std::lock_guard lock(global_lock());
  state().refuses_commit = true;
}

void revoke_access(void* device) {
  const std::lock_guard lock(global_lock());
  as<Device>(static_cast<Object*>(device)).revoked = true;
  wake_all();
}

}  // namespace ferry::metal_double
