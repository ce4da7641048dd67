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

/// Holds the memory of another library's tensor, and describes it as a `DLTensor` whichever
/// protocol it came through. Every member needs the GIL.
class ForeignTensor {
 public:
  ForeignTensor() noexcept = default;
  ForeignTensor(const ForeignTensor&) = delete;
  ForeignTensor& operator=(const ForeignTensor&) = delete;
  ~ForeignTensor();

  /// Takes host memory through the buffer protocol or PyTorch's C interface, which run no Python
  /// code. Returns false if the object has neither. The description is valid only until Python code
  /// next runs.
  [[nodiscard]] bool peek(nb::handle object);

  /// Takes any tensor's memory, or throws. For a GPU's tensor, later work on `stream` is ordered
  /// after the producer's work. If `stream` is null or on another device, this blocks until the
  /// producer's work has run.
  void take(nb::handle object, const Stream* stream);

  [[nodiscard]] const DLTensor& tensor() const noexcept { return tensor_; }
  [[nodiscard]] bool is_read_only() const noexcept { return read_only_; }

  /// Whether `object`, from which the memory was taken, is plain bytes such as a `bytearray` or an
  /// `mmap`, and not a tensor of `u8`.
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

  std::vector<std::int64_t> strides_;  // In elements, for a buffer that is not row-major.
};

inline std::span<const std::int64_t> extents_of(const DLTensor& tensor) noexcept {
  return {tensor.shape, static_cast<std::size_t>(tensor.ndim)};
}

inline std::byte* first_element(const DLTensor& tensor) noexcept {
  return tensor.data ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
}

/// Returns the library's device for a DLPack device. Throws `Unsupported` unless that is the host
/// or a CUDA GPU.
[[nodiscard]] Device device_of(DLDevice device);

}  // namespace ferry::python
