#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

/// A stand-in for Metal and the Objective-C runtime, after Apple's documentation. It runs nothing
/// until a thread blocks on it, and aborts with the reason when a rule is broken.
namespace ferry::metal_double {

/// What `dlopen` takes.
const char* library_path() noexcept;

struct Gpu {
  std::string name = "Stand-in";
  bool unified_memory = true;
  std::size_t max_buffer_length = std::size_t{8} << 30U;
  /// Shared buffers above this are refused, as if memory had run out.
  std::size_t largest_shared_buffer = std::numeric_limits<std::size_t>::max();
  bool compiles = true;
  /// A sandbox may refuse shared events, and leave the default device out of the list.
  bool has_shared_events = true;
  bool listed = true;
};

/// Makes these the machine's GPUs from now on, with the first as its default. Returns the
/// `MTLDevice`s, which last.
std::vector<void*> plug_in(const std::vector<Gpu>& gpus);

/// Values of `MTLCommandBufferError`.
enum class Fault : std::uint8_t { Timeout = 2, PageFault = 3, AccessRevoked = 4, OutOfMemory = 8 };

/// After `spared` more copies, one stops half way. The rest of its command buffer is dropped, with
/// any signals.
void fail_copy(int spared, Fault fault = Fault::PageFault);

/// Fails the next command buffer as it is committed, without regard to its waits or its queue.
void refuse_next_commit();

/// Fails all of a device's command buffers from now on.
void revoke_access(void* device);

/// Lets enough time go by for the GPU's watchdog to act: all runs that can, and then each command
/// buffer that still waits for an event fails. Returns how many did.
std::size_t expire_waits();

/// The GPU's clock is simulated: a pass takes this many seconds, and a whole second goes by before
/// each command buffer.
inline constexpr double pass_time = 0x1p-20;

struct Counts {
  std::size_t objects_made = 0;
  std::size_t command_buffers = 0;
  std::size_t blit_bytes = 0;
  std::size_t kernel_bytes = 0;
};

/// For the whole process. Bytes are those written by work that has run.
Counts counts();

/// How many of the objects made since then are still alive.
std::size_t live_objects_since(const Counts& then);

}  // namespace ferry::metal_double
