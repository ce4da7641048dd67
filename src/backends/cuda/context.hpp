#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

#include "backends/cuda/api.hpp"
#include "base/exit_gate.hpp"
#include "base/function_ref.hpp"

namespace ferry::cuda {

/// A device's name, limits and abilities.
struct Properties {
  Properties(const Api& api, CUdevice device);

  std::string name;
  std::size_t total_memory = 0;
  std::size_t largest_pitch;
  int compute_capability;  ///< Such as 75 for 7.5.
  int numa_node;           ///< Negative if the node is not known.
  bool maps_host_memory;
  bool registers_host_memory;
  bool registers_read_only;
  /// Whether the host's address of registered memory is valid on the device too.
  bool shares_registered_addresses;
  /// Whether another process can keep this one from making a context.
  bool has_restricted_compute_mode;
  /// Whether it has managed memory that the host may touch while a kernel runs.
  bool shares_managed_memory;
};

/// A device's primary context, which the CUDA runtime and so PyTorch use too. It takes hundreds of
/// MiB of the device's memory, so it is not retained until it is needed.
class Context {
 public:
  /// Makes the context current, and restores the thread's previous context when it is destroyed.
  /// Every driver call that needs a context is made while a `Scope` exists.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const detail::ExitGate gate_;
    const Api& api_;
    // In any mode but relaxed, our calls would invalidate a graph capture on another thread.
    CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  /// Throws if another process has the device to itself.
  Context(const Api& api, int ordinal, int device_count);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] const Api& api() const noexcept { return api_; }
  [[nodiscard]] int ordinal() const noexcept { return ordinal_; }
  /// Throws `NoDevice` if the context cannot be made.
  [[nodiscard]] CUcontext handle() const;
  [[nodiscard]] const Properties& properties() const noexcept { return properties_; }

  /// Calls `calls` inside a `Scope`, for clean-up that has no caller to report a failure to. After
  /// a failure it tries once more, in case the cause was temporary.
  void clean_up(detail::FunctionRef<void()> calls) const noexcept;

  /// Enables direct copies with `peer`, if the hardware allows them. The caller holds a `Scope`.
  void connect(const Context& peer) const;

 private:
  const Api& api_;
  const int ordinal_;
  const CUdevice device_;
  const Properties properties_;
  mutable std::vector<std::atomic_flag> connected_;  // By the peer's ordinal.
  mutable std::mutex retaining_;
  mutable std::atomic<CUcontext> handle_ = nullptr;
};

}  // namespace ferry::cuda
