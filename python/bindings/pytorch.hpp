#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

/// PyTorch's `__dlpack__` is written in Python, and takes ten times as long as a small copy. It
/// also drops the bit by which a tensor's values are the negation of its bytes. These go round both
/// faults. They never import PyTorch.
namespace ferry::python::pytorch {

/// Describes a `torch.Tensor` in host memory through DLPack's C interface, without holding it.
/// Returns false for anything else, and for one whose bytes are not its values.
[[nodiscard]] bool describe(nanobind::handle object, DLTensor& tensor);

/// For a PyTorch tensor, another one on the same storage, which outlasts a `set_` on the first. For
/// other objects, null. Throws `Unsupported` if its bytes are not its values.
[[nodiscard]] nanobind::object alias_of(nanobind::handle object);

/// Counts a write in a PyTorch tensor's version, so that autograd refuses a backward pass that
/// needs the old values. It does nothing to other objects.
void count_write(nanobind::handle object);

/// Whether it is a `DTensor`.
[[nodiscard]] bool is_distributed(nanobind::handle object);

/// Whether a CUDA stream is PyTorch's current one on that GPU, and from its own pool, whose streams
/// are never destroyed.
[[nodiscard]] bool owns_stream(int gpu, void* native_stream);

/// Makes a tensor's GPU the current one while it exists, because PyTorch exports from no other.
class CurrentDevice {
 public:
  explicit CurrentDevice(nanobind::handle tensor);
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice();

 private:
  nanobind::object scope_;
};

}  // namespace ferry::python::pytorch
