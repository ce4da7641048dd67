#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ferry/stream.hpp>

#include "viewable.hpp"

namespace ferry::python {

/// The handle of CUDA's legacy default stream, in DLPack as in the driver.
inline constexpr std::uintptr_t legacy_stream = 1;

/// Keeps memory alive while another library uses it. That library drops this object when it has
/// finished, on any thread.
class ExportedMemory {
 public:
  explicit ExportedMemory(const Viewable& lender);
  ExportedMemory(const ExportedMemory&) = delete;
  ExportedMemory& operator=(const ExportedMemory&) = delete;
  ~ExportedMemory();

  /// Waits until the host may use the memory, and gives the address of the first element.
  [[nodiscard]] void* lend_to_host(bool writes);

  /// Orders `native_stream`, if there is one, after the pending work on the memory, and returns the
  /// device address. The stream may be destroyed as soon as this returns.
  [[nodiscard]] void* lend_to_device(std::optional<void*> native_stream, bool writes);

  /// Whether the consumer may be allowed to write.
  [[nodiscard]] bool may_write() const;

  [[nodiscard]] const BufferView& view() const noexcept { return view_; }

  /// The view as a tensor. Untyped memory is a vector of bytes.
  DType dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;

 private:
  BufferView view_;
  std::shared_ptr<const void> lease_;
  bool is_used_on_stream_ = false;
  // The consumer's stream, if it is one that is never destroyed.
  std::optional<Stream> lasting_stream_;
};

/// Waits for a view's bytes, and returns a new host view of them that is writable only if `writes`.
/// This bypasses the buffer's usage flags, because an array is read-only but its producer must
/// write it.
[[nodiscard]] BufferView host_alias(const BufferView& view, bool writes);

/// Whether the buffer is exported as host memory, and not as its device's.
[[nodiscard]] bool is_host_memory(const Buffer& buffer);

}  // namespace ferry::python
