#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <ferry/stream.hpp>

#include "gil.hpp"

namespace ferry::python {

/// The memory of another library's object, held for as long as this exists. Whichever protocol gave
/// it, it is described in DLPack's terms. Every member needs the GIL.
class Foreign {
 public:
  Foreign() noexcept = default;
  Foreign(const Foreign&) = delete;
  Foreign& operator=(const Foreign&) = delete;
  ~Foreign();

  /// Takes host memory by a route that runs no Python code, if the object has one. The description
  /// is good until Python code next runs.
  [[nodiscard]] bool peek(nb::handle object);

  /// Takes any memory, or throws. The producer's work on a GPU comes before later work on `stream`;
  /// if that is null or another device's, this waits for it.
  void take(nb::handle object, const Stream* stream);

  [[nodiscard]] const DLTensor& tensor() const noexcept { return tensor_; }
  [[nodiscard]] bool is_read_only() const noexcept { return read_only_; }

  /// Whether `object`, which this was taken from, is plain bytes such as a `bytearray` or an `mmap`
  /// rather than a tensor of them.
  [[nodiscard]] bool is_untyped(nb::handle object) const;

 private:
  bool take_buffer(nb::handle object);
  bool take_pytorch(nb::handle object);
  void take_dlpack(nb::handle object, const Stream* stream);
  void take_capsule(nb::handle capsule);

  DLTensor tensor_{.device = {kDLCPU, 0}};
  bool read_only_ = false;

  // One of these holds the memory.
  Py_buffer buffer_{};
  nb::object pytorch_;
  DLManagedTensor* legacy_ = nullptr;
  DLManagedTensorVersioned* versioned_ = nullptr;

  std::vector<std::int64_t> strides_;  // Of a buffer that is not row-major.
};

inline std::span<const std::int64_t> extents_of(const DLTensor& tensor) noexcept {
  return {tensor.shape, static_cast<std::size_t>(tensor.ndim)};
}

inline std::byte* first_element(const DLTensor& tensor) noexcept {
  return tensor.data ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
}

/// The device that holds such memory. Throws `Unsupported` if there is no back end for it.
[[nodiscard]] Device device_of(DLDevice device);

}  // namespace ferry::python
