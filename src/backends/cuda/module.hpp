#pragma once

#include <mutex>

#include "backends/cuda/context.hpp"
#include "base/error.hpp"

namespace ferry::cuda {

/// One kernel on one device. The driver compiles it when it is first asked for, which may wait for
/// all of the device's work.
class Module {
 public:
  Module(const Context& context, const char* ptx, const char* entry) noexcept
      : context_(context), ptx_(ptx), entry_(entry) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// Returns the kernel, loading it on first use, or null if it cannot be loaded.
  [[nodiscard]] CUfunction function() const noexcept;
  /// Loads the kernel, and throws the reason if that fails.
  void check_loaded() const;

 private:
  void load() const;

  const Context& context_;
  const char* const ptx_;
  const char* const entry_;

  mutable std::mutex mutex_;  // Guards the three below.
  mutable CUmodule module_ = nullptr;
  mutable CUfunction function_ = nullptr;
  mutable detail::Failure failure_;
};

}  // namespace ferry::cuda
