#pragma once

#include "backends/webgpu/releases.hpp"

namespace ferry::webgpu {

/// wgpu-native, found and opened at run time. It is never closed.
class Library {
 public:
  /// Throws `NoDevice`, with the remedy, if it is missing or not one of `releases`.
  Library();

  [[nodiscard]] const Release& release() const noexcept { return release_; }

  template <class Pointer>
  [[nodiscard]] Pointer function(const char* name) const {
    return reinterpret_cast<Pointer>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(const char* name) const;

  void* handle_;
  const Release& release_;
};

}  // namespace ferry::webgpu
