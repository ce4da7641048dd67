#pragma once

#include <string>
#include <string_view>

#include "backends/cuda/application.hpp"
#include "backends/cuda/cuda_driver.hpp"
#include "cuda_sim/control.hpp"
#include "support/support.hpp"

/// Skips a test of the kernels where they cannot be built.
#define FERRY_REQUIRE_PTX() \
  if (::ferry::cuda::embedded_ptx().empty()) GTEST_SKIP() << "skipped: built without nvcc"

namespace ferry::testing {

using enum ErrorCode;

/// A fixture with a freshly started simulated driver, and a back end that has not used it yet. The
/// test fails if the simulator saw a violation.
class SimulatedMachine : public ::testing::Test {
 protected:
  SimulatedMachine() { boot(); }
  ~SimulatedMachine() override;

  /// Starts afresh. Nothing of the earlier machine may be left.
  void boot(const sim::Profile& profile = {},
            const sim::Behaviour& behaviour = sim::initial_behaviour(),
            cuda::Ptx ptx = cuda::embedded_ptx());

  [[nodiscard]] Device gpu(int index = 0) const;

  [[nodiscard]] Buffer allocate_in(MemoryLocation location, std::size_t size, int index = 0) const;
  [[nodiscard]] HostTransferBuffer pinned(const Bytes& bytes) const;

  /// Trims the first `count` devices, and checks that they then hold nothing but their contexts
  /// and kernels.
  [[nodiscard]] ::testing::AssertionResult nothing_leaks(int count = 1) const;

 private:
  std::string family_;
};

/// The attributes of a device that takes the host's addresses of registered memory, as on Linux.
inline std::map<CUdevice_attribute, int> with_shared_addresses() {
  return {{CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1}};
}

std::uint64_t calls_to(std::string_view function);

/// Claims the violations so far, as text.
std::vector<std::string> violations();

/// Keeps the device from running a stream's commands until it is released or dropped.
class Held {
 public:
  explicit Held(const Stream& stream) : stream_(static_cast<CUstream>(stream.native_handle())) {
    sim::hold(stream_);
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { release(); }

  void release() {
    if (stream_) sim::release(std::exchange(stream_, nullptr));
  }

 private:
  CUstream stream_;
};

/// Pageable memory of the caller's.
inline BufferView view_of(Bytes& bytes) { return BufferView::wrap(bytes.data(), bytes.size()); }

}  // namespace ferry::testing
