#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <type_traits>

#include "cuda_sim/driver/process.hpp"
#include "cuda_sim/driver/violations.hpp"

namespace ferry::sim {

/// The checks that a function is subject to, beyond needing an initialised driver.
enum Trait : std::uint8_t {
  NeedsNoInit = 1,
  NeedsContext = 2,
  UnsafeInCapture = 4,
  Releases = 8,  // Takes effect even when it returns an injected or a sticky error.
  Polls = 16,    // Leaves sticky errors to `Call::poll`.
  NeverFails = 32,
};

struct Entry {
  std::string_view name;
  unsigned traits = 0;
  // The first driver version with this symbol, or 0 if every supported version has it.
  int since = 0;
};

/// One call into the driver. It holds the lock, except while it waits. Its members throw `Refusal`.
class Call {
  Process& process_ = Process::get();
  std::unique_lock<std::mutex> lock_{process_.mutex};

 public:
  explicit Call(const Entry& called) : entry(called) {}
  ~Call() { process_.changed.notify_all(); }

  /// Makes the checks that all functions share, as the entry's traits select them.
  void admit();
  CUresult finish(CUresult result);
  CUresult fail(const Refusal& refusal) const;

  Context& current();
  Context& device(CUdevice ordinal);
  Context& context(CUcontext handle);
  std::shared_ptr<Stream> stream(CUstream handle);
  std::shared_ptr<Event> event(CUevent handle);

  /// Returns a stream that is about to be given work or waited for. A capture forbids both.
  std::shared_ptr<Stream> usable_stream(CUstream handle);

  /// The blocking stream whose capture makes a legacy stream unusable, if any.
  Stream* implicit_capture(const Stream& stream) const;

  void check_not_lost(const Context& context);

  std::shared_ptr<Operation> enqueue(Stream& stream, Operation operation = {},
                                     const Frontier& after = {});

  /// Blocks until `goal` is reached. It does not mark the work as observed by the host.
  void wait(const Frontier& goal, const Context& context);

  /// Waits for a stream, observes its work, and returns its failure.
  CUresult synchronize(Stream& stream);

  /// Lets some work run, and observes `goal` if it is reached. Returns `NOT_READY` if not.
  CUresult poll(const void* handle, const Frontier& goal, const Context& context);

  /// Simulates the wait for the whole device that some calls may make but do not promise.
  void stall(const Context& context);

  const Entry entry;
  Driver& driver = *process_.driver;
  Scheduler& scheduler = driver.scheduler;
  ThreadState& thread = process_.thread();

  /// Refuses the call and invalidates the capture, if a capture in progress forbids the call.
  void check_captures(bool in_any_mode = false) const;

 private:
  bool has(Trait trait) const { return (entry.traits & trait) != 0; }
  void check_phase() const;
  void inject_fault();
  void fail_with(CUresult error);

  CUresult deferred_ = CUDA_SUCCESS;
};

/// Runs `body(Call&)`, which returns a result or nothing, as a function of the driver.
template <class Body>
CUresult serve(const Entry& entry, Body body) {
  Call call(entry);
  try {
    call.admit();
    if constexpr (std::is_void_v<decltype(body(call))>) {
      body(call);
      return call.finish(CUDA_SUCCESS);
    } else {
      return call.finish(body(call));
    }
  } catch (const Refusal& refusal) {
    return call.fail(refusal);
  }
}

}  // namespace ferry::sim
