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

/// Memory lent to another library, which keeps this until it has finished. Any thread may drop it.
class ExportedMemory {
 public:
  explicit ExportedMemory(const Viewable& lender);
  ExportedMemory(const ExportedMemory&) = delete;
  ExportedMemory& operator=(const ExportedMemory&) = delete;
  ~ExportedMemory();

  /// Waits until the host may use the memory, and gives the address of the first element.
  [[nodiscard]] void* lend_to_host(bool writes);

  /// Puts pending work on the memory ahead of a CUDA stream, if there is one, and gives the
  /// address. That stream may be destroyed as soon as this returns.
  [[nodiscard]] void* lend_to_device(std::optional<void*> native_stream, bool writes);

  /// Whether the borrower can be allowed to write.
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
  std::optional<Stream> lasting_stream_;  // That stream, if it is one that is never destroyed.
};

/// Waits for a view's bytes, and views them afresh with just that access. It may be more than the
/// buffer's usage shows: an array is read-only, but its producer may write it.
[[nodiscard]] BufferView host_alias(const BufferView& view, bool writes);

/// Whether memory is lent as the host's, rather than as its device's.
[[nodiscard]] bool is_host_memory(const Buffer& buffer);

}  // namespace ferry::python
