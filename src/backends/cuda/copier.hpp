#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"

namespace ferry::cuda {

/// Queues copies between two regions on a stream's copy engines, in as few calls as the driver
/// allows. The caller holds a `Context::Scope`.
class Copier {
 public:
  Copier(const Context& context, CUstream stream, backend::Region dst, backend::Region src);

  void copy(const backend::Run& run) const;
  void copy(std::span<const backend::Run> runs) const;

 private:
  [[nodiscard]] bool copy_as_rectangle(std::span<const backend::Run> runs) const;
  [[nodiscard]] bool copy_as_batch(std::span<const backend::Run> runs) const;

  const Context& context_;
  const Api& api_;
  CUstream stream_;
  CUdeviceptr dst_;
  CUdeviceptr src_;
  bool may_batch_;
  // Set only for a copy from one device's memory to another's.
  CUcontext dst_context_ = nullptr;
  CUcontext src_context_ = nullptr;
};

}  // namespace ferry::cuda
