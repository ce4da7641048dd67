#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cuda_sim/driver/faults.hpp"
#include "cuda_sim/driver/memory.hpp"
#include "cuda_sim/driver/ptx.hpp"
#include "cuda_sim/driver/scheduler.hpp"

namespace ferry::sim {

struct Event {
  Context* context;
  unsigned flags;
  std::shared_ptr<Operation> marker;  // The latest record.
  bool polled = false;                // Someone has been told that `marker` is not ready.
  int waiters = 0;
};

struct Module {
  Context* context;
  Ptx ptx;
};

struct Function {
  CUmodule module;
  std::string name;
};

/// The state of the simulated driver, which `restart` replaces. The lock in `Process` guards it.
struct Driver {
  enum class Phase : std::uint8_t { Loaded, Initialized, Forked, ShuttingDown };

  Driver(Profile machine, const Behaviour& initial);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  void set_behaviour(const Behaviour& next);

  /// Empty for an attribute that is not simulated, or that this driver is too old to know.
  std::optional<int> attribute(CUdevice_attribute which, const Context& context) const;
  bool supports(CUdevice_attribute which, const Context& context) const {
    return attribute(which, context).value_or(0) != 0;
  }

  /// Releases memory, and reports it if work may still be using it.
  void release(const std::shared_ptr<Allocation>& allocation, std::string_view function);

  /// Destroys all that a context holds, as its last release does.
  void clear(Context& context);

  std::vector<std::string> holdings() const;
  void report_leaks() const;

  const Profile profile;
  Behaviour behaviour;
  Counters counters;
  Phase phase = Phase::Loaded;
  FaultPlan call_faults;
  FaultPlan operation_faults;

  std::vector<Context> contexts;  // Filled once, by `cuInit`.
  Memory memory{behaviour, counters};
  Scheduler scheduler{behaviour, counters, contexts};
  std::map<CUevent, std::shared_ptr<Event>> events;
  std::map<CUmodule, Module> modules;
  std::map<CUfunction, Function> functions;
  std::set<CUgraph> graphs;
  std::set<CUstream> capturing;
  std::map<const void*, int> polls_after_loss;  // By stream or event.
  std::map<const void*, ThreadState> threads;
};

/// Logs each context that the thread has pushed and not popped.
void report_pushed_contexts(const ThreadState& thread, std::string_view occasion);

}  // namespace ferry::sim
