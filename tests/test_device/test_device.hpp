#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include <ferry/ferry.hpp>

/// A simulated accelerator. The host cannot address its memory, it checks the bounds of every
/// command, and it stalls and fails when a test says so.
namespace ferry::testing {

enum class Abilities : std::uint8_t {
  Blocking,  ///< Has only the required calls, and each of them blocks.
  Bare,      ///< Has only the required calls, on asynchronous queues.
  Full,      ///< Every optional call too: pinned memory, kernels, waits, a clock, peers.
};

/// What a test can set on a device, and read from it.
struct Knobs {
  std::atomic<int> copies_until_failure = -1;  ///< A negative value means that no copy fails.
  std::atomic<bool> lost = false;
  std::atomic<std::size_t> pinning_limit = std::numeric_limits<std::size_t>::max();
  std::atomic<bool> clock_runs_backwards = false;

  std::atomic<std::size_t> calls = 0;  ///< Calls of any kind, including destructors.
  std::atomic<std::size_t> allocations = 0;
  std::atomic<std::size_t> pinned_bytes = 0;
  std::atomic<std::size_t> queues = 0;            ///< The queues that exist now.
  std::atomic<std::size_t> copy_submissions = 0;  ///< A batch counts once.
  std::atomic<std::size_t> pageable_copies = 0;   ///< Uploads and downloads.
  std::atomic<std::size_t> link_bytes = 0;        ///< Bytes moved between the host and the device.
  std::atomic<std::size_t> native_waits = 0;
};

struct TestDevice {
  Device device;
  Knobs& knobs;
};

/// Returns a new device, which nothing has used yet.
TestDevice make_test_device(Abilities abilities);

/// Adds a command to a native stream, as a user's own kernel would.
void native_fill(void* native_stream, const BufferView& view, std::byte value);

}  // namespace ferry::testing
