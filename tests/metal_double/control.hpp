#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

/// A stand-in for Metal and the Objective-C runtime, written from Apple's documentation. Work runs
/// only when a thread blocks on it. The stand-in aborts with the reason when a rule is broken.
namespace ferry::metal_double {

/// Returns the path of the stand-in's shared library, for `dlopen`.
const char* library_path() noexcept;

struct Gpu {
  std::string name = "Stand-in";
  bool unified_memory = true;
  std::size_t max_buffer_length = std::size_t{8} << 30U;
  /// Shared buffers larger than this are refused, as if memory had run out.
  std::size_t largest_shared_buffer = std::numeric_limits<std::size_t>::max();
  bool compiles = true;
  /// A sandbox may refuse shared events, and leave the default device out of the list.
  bool has_shared_events = true;
  bool listed = true;
};

/// Replaces the machine's GPUs, and makes the first of them the default. Returns their
/// `MTLDevice`s, which stay valid.
std::vector<void*> set_gpus(const std::vector<Gpu>& gpus);

/// Values of `MTLCommandBufferError`.
enum class Fault : std::uint8_t { Timeout = 2, PageFault = 3, AccessRevoked = 4, OutOfMemory = 8 };

/// Lets `spared` more copies succeed, and then stops the next copy half way. The rest of that
/// copy's command buffer is dropped, including its signals.
void fail_copy(int spared, Fault fault = Fault::PageFault);

/// Fails the next command buffer as it is committed, without regard to its waits or its queue.
void refuse_next_commit();

/// Fails all of a device's command buffers from now on.
void revoke_access(void* device);

/// Simulates the GPU's watchdog. All the work that can run does so, and then each command buffer
/// that still waits for an event fails. Returns how many failed.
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

/// Returns the counts for the whole process. The bytes are those written by work that has run.
Counts counts();

/// Returns how many of the objects made since `then` was taken are still alive.
std::size_t live_objects_since(const Counts& then);

}  // namespace ferry::metal_double
