#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cuda.h>

#pragma GCC visibility push(default)

/// The controls and counters of the simulated driver, for tests. Any thread may call these
/// functions at any time.
namespace ferry::sim {

/// The machine and its driver. Fixed from one `restart` to the next.
struct Profile {
  int driver_version = 13000;
  int devices = 1;
  bool peer_access = true;
  bool stub = false;                             ///< Acts as the toolkit's stub library.
  CUresult init_result = CUDA_SUCCESS;           ///< What `cuInit` answers.
  std::map<CUdevice_attribute, int> attributes;  ///< Replace the defaults on every device.
  std::optional<std::string> visible_devices;    ///< As in `CUDA_VISIBLE_DEVICES`.
};

/// The choices that a real driver is free to make. May change while a program runs.
struct Behaviour {
  std::uint64_t seed = 0;
  bool lazy = false;         ///< Work runs only when a query or a wait needs it.
  bool stalls = false;       ///< Freeing, unregistering and loading wait for the whole device.
  bool loss_spreads = true;  ///< A sticky error on one device loses all of them.
  std::size_t device_memory = std::size_t{16} << 30;                    ///< For each device.
  std::size_t pinned_memory = std::numeric_limits<std::size_t>::max();  ///< For the process.
};

/// These two functions return the settings from the environment, with defaults for the rest.
Profile initial_profile();
Behaviour initial_behaviour();

/// Returns the driver to its uninitialised state, and destroys every handle and allocation. Aborts
/// if a thread is waiting in the driver. Violations that have not been taken are kept.
void restart(const Profile& profile = initial_profile(),
             const Behaviour& behaviour = initial_behaviour());

/// Keeps handles and memory, but releases all streams, cancels faults and zeroes the counters.
void reset(const Behaviour& behaviour = initial_behaviour());

/// Changes the behaviour alone, and starts the schedule afresh from its seed.
void set_behaviour(const Behaviour& behaviour);

/// Does what the driver's own exit handler does.
void begin_shutdown();

/// The streams that `cuStreamCreate` made and that still exist, oldest first.
std::vector<CUstream> streams();

/// Stops a stream's work, including what is already queued. The special handles mean the streams
/// of the calling thread's current context. Throws `std::invalid_argument` for a dead handle.
void hold(CUstream stream);
void release(CUstream stream);

/// Runs a held stream's next copy, fill or kernel, and the event records right behind it. Returns
/// false if there is none, or if it waits for another held stream.
bool step(CUstream stream);

/// Holds every stream, including those that are created before the next `release_all`.
void hold_all();
void release_all();

/// An error to inject. A sticky code, such as `CUDA_ERROR_ILLEGAL_ADDRESS`, loses the device.
struct Fault {
  CUresult error = CUDA_ERROR_UNKNOWN;
  std::string function;     ///< A name with no version, such as "cuMemAlloc". Empty matches all.
  std::uint64_t nth = 1;    ///< Counts matches from now on.
  bool persistent = false;  ///< Also hits every match after the nth.
};

/// Makes a call return the error. A call that frees, destroys or pops still takes effect, because
/// its caller has no other way to release the resource.
void fail_call(const Fault& fault);

/// Lets a copy, fill or kernel be queued, and makes it fail when it runs. An error that is not
/// sticky stays on its stream until it has been reported once. Events recorded on the stream in the
/// meantime keep the error for good.
void fail_operation(const Fault& fault);

enum class Rule : std::uint8_t {
  Argument,       ///< A null pointer, an unknown flag, a bad size or pitch.
  Alignment,      ///< An address is not a multiple of its element's size.
  Bounds,         ///< A range is not within one live allocation that may be used that way.
  Capture,        ///< A call disturbs a graph capture.
  Context,        ///< The driver is not initialised, or no context is current.
  Restore,        ///< A thread's context or capture mode was not put back.
  EventReuse,     ///< An event is recorded or destroyed while someone still asks about it.
  Fork,           ///< A call in a child that was forked after `cuInit`.
  Handle,         ///< A handle is dead, or belongs to another context.
  HostCallback,   ///< A host function is queued on a stream.
  IgnoredLoss,    ///< Polling goes on after a sticky error.
  InUse,          ///< Memory is released before its last use is known to have finished.
  Kernel,         ///< A kernel has no host build, or one whose parameters differ from the PTX.
  Leak,           ///< Found by `report_leaks`.
  Managed,        ///< Managed memory that the device cannot back or share with the host.
  Overlap,        ///< One copy or batch writes bytes that it also reads or writes.
  Race,           ///< Nothing orders two operations, and one writes bytes that the other uses.
  Shutdown,       ///< A call during the driver's shutdown.
  SourceChanged,  ///< The host changed a copy's source before it knew the copy had finished.
  Unsimulated,    ///< Legal, but beyond what the simulator can vouch for.
  Version,        ///< A function is obtained or called at the wrong version.
};

std::string_view name(Rule rule);

struct Violation {
  Rule rule;
  std::string message;
  std::uint64_t seed;
};

/// Returns the logged violations and clears the log. Any left at exit make the process fail.
std::vector<Violation> take_violations();

/// Describes each allocation, registration, stream, event, module and context retain that remains,
/// such as "a stream on device 0". The resources of a lost device are left out.
std::vector<std::string> holdings();

/// Logs a violation for each entry of `holdings`, and for each pushed context. Call it after a
/// teardown.
void report_leaks();

/// Logs a violation if the thread's contexts or capture mode differ after `action`.
void check_restores_thread(const std::function<void()>& action);

struct Counters {
  std::uint64_t calls = 0;  ///< The calls that `fail_call` can hit.
  std::map<std::string, std::uint64_t, std::less<>> calls_to;
  std::uint64_t operations = 0;  ///< The operations that `fail_operation` can hit.
  std::uint64_t faults_injected = 0;
  std::uint64_t allocations = 0;    ///< Of device, managed and pinned memory.
  std::uint64_t pinning_calls = 0;  ///< Host allocations and registrations, refused ones too.
  std::uint64_t device_synchronizations = 0;  ///< Calls that may wait for the whole device.
  std::uint64_t copy_submissions = 0;         ///< A batch or a 2-D copy counts once.
  std::uint64_t pageable_copies = 0;
  std::uint64_t bytes_copied = 0;
  std::uint64_t kernel_launches = 0;
  std::uint64_t most_copies_in_flight = 0;  ///< Submitted, and not yet seen to have finished.

  // These are current levels, so `reset` leaves them alone.
  std::uint64_t device_bytes = 0;
  std::uint64_t managed_bytes = 0;
  std::uint64_t pinned_bytes = 0;
  std::uint64_t blocked_threads = 0;  ///< Those that wait for a held stream.
};

Counters counters();

/// Blocks until other threads have made `condition` true. The condition must not call the
/// simulator.
void wait_until(const std::function<bool(const Counters&)>& condition);

}  // namespace ferry::sim

#pragma GCC visibility pop
