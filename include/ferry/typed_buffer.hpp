#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>

#include <ferry/buffer.hpp>
#include <ferry/buffer_view.hpp>
#include <ferry/copy.hpp>
#include <ferry/event.hpp>
#include <ferry/scalar.hpp>
#include <ferry/stream.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// A copy into a plain span that is still in flight. The library cannot keep a span's memory alive,
/// so the destructor blocks until the copy has ended.
class [[nodiscard]] PendingHostCopy {
 public:
  PendingHostCopy(PendingHostCopy&&) noexcept = default;
  /// Blocks until the copy that this object held has ended, and takes over that of `other`.
  PendingHostCopy& operator=(PendingHostCopy&& other) noexcept;
  /// Blocks until the copy has ended, and does not report a failure.
  ~PendingHostCopy();

  /// Returns the copy's event, without blocking.
  [[nodiscard]] Event completion() const;
  /// Blocks until the copy is complete, and throws its error if it failed.
  void synchronize() const { completion().synchronize(); }

 private:
  friend struct detail::Internal;
  explicit PendingHostCopy(std::shared_ptr<detail::Operation> copy) noexcept
      : copy_(std::move(copy)) {}

  std::shared_ptr<detail::Operation> copy_;
};

/// Describes the copy as text, without blocking.
[[nodiscard]] std::string to_string(const PendingHostCopy& copy);

namespace detail {

/// The part of `TypedBuffer` that does not depend on the element type.
class ElementBuffer {
 public:
  ElementBuffer(const Device& device, std::size_t length, DType dtype, ElementType type);
  ElementBuffer(const Buffer& buffer, std::size_t length, DType dtype, ElementType type);

  [[nodiscard]] const BufferView& view() const noexcept { return view_; }

  void copy_from_host(std::span<const std::byte> values) const;
  Event copy_from_host(std::span<const std::byte> values, const Stream& stream) const;
  void copy_to_host(std::span<std::byte> values) const;
  PendingHostCopy copy_to_host(std::span<std::byte> values, const Stream& stream) const;
  void copy_from(const ElementBuffer& other) const;
  Event copy_from(const ElementBuffer& other, const Stream& stream) const;
  void fill(const Scalar& value) const;
  [[nodiscard]] std::string describe() const;

 private:
  BufferView view_;
};

}  // namespace detail

/// A fixed-length vector of `T` in a device's memory, for use with your own kernels. Copies share
/// the memory.
///
/// Both sides of a transfer must have the same length; otherwise it throws `InvalidArgument`,
/// naming both lengths. The transfers that take no stream block, and run on a private stream.
template <class T>
  requires std::is_trivially_copyable_v<T>
class TypedBuffer {
 public:
  /// Allocates `length` uninitialised elements from the device's pool. Throws `OutOfMemory` if the
  /// pool has no room.
  TypedBuffer(const Device& device, std::size_t length)
    requires HasDType<T>
      : TypedBuffer(device, length, dtype_of<T>) {}
  /// Allocates elements of a dtype that has no C++ type, whose bits `T` holds: `uint16_t` for bf16,
  /// for example. Throws `InvalidArgument` if `T` cannot hold `dtype`.
  TypedBuffer(const Device& device, std::size_t length, DType dtype)
      : elements_(device, length, dtype, detail::element_type_of<T>) {}

  /// Uses the start of an existing buffer as `length` elements. Throws `OutOfRange` if the buffer
  /// is too small.
  [[nodiscard]] static TypedBuffer from_allocation(const Buffer& buffer, std::size_t length)
    requires HasDType<T>
  {
    return from_allocation(buffer, length, dtype_of<T>);
  }
  /// Uses the start of an existing buffer as `length` elements of `dtype`, whose bits `T` holds.
  [[nodiscard]] static TypedBuffer from_allocation(const Buffer& buffer, std::size_t length,
                                                   DType dtype) {
    return TypedBuffer({buffer, length, dtype, detail::element_type_of<T>});
  }

  /// Returns the number of elements.
  [[nodiscard]] std::size_t size() const { return view().size() / sizeof(T); }
  /// Returns whether there are no elements.
  [[nodiscard]] bool empty() const { return size() == 0; }
  /// Returns the size in bytes of the whole allocation, which after `from_allocation` may be more
  /// than the elements take.
  [[nodiscard]] std::size_t size_bytes() const { return view().buffer().size(); }
  /// Returns the type of the elements.
  [[nodiscard]] DType dtype() const { return *view().dtype(); }
  /// Returns the device that the memory belongs to.
  [[nodiscard]] Device device() const { return view().buffer().device(); }
  /// Returns the device's address of the first element, as `BufferView::device_ptr` does.
  [[nodiscard]] T* device_ptr() const { return static_cast<T*>(raw_ptr()); }
  /// Returns the same address as `device_ptr`, without a type.
  [[nodiscard]] void* raw_ptr() const { return view().device_ptr(); }

  /// Returns a one-dimensional view of the elements.
  [[nodiscard]] BufferView view() const { return elements_.view(); }
  /// Lets the buffer be passed wherever a view is expected.
  operator BufferView() const { return view(); }

  /// Copies `values` into the buffer, and blocks until that is done.
  void copy_from_host(std::span<const T> values) const {
    elements_.copy_from_host(std::as_bytes(values));
  }
  /// Copies `values` into the buffer on `stream`. The values are first copied to pooled host
  /// memory, so the span may be reused as soon as the call returns.
  Event copy_from_host_async(std::span<const T> values, const Stream& stream) const {
    return elements_.copy_from_host(std::as_bytes(values), stream);
  }

  /// Copies the elements into `values`, after any pending writes, and blocks until that is done.
  void copy_to_host(std::span<T> values) const {
    elements_.copy_to_host(std::as_writable_bytes(values));
  }
  /// Copies the elements into `values` on `stream`, without waiting. The span must outlive the
  /// result, whose destructor waits for the copy.
  PendingHostCopy copy_to_host_async(std::span<T> values, const Stream& stream) const {
    return elements_.copy_to_host(std::as_writable_bytes(values), stream);
  }

  /// Copies the elements of `other`, which may be on any device, and blocks until that is done.
  void copy_from_buffer(const TypedBuffer& other) const { elements_.copy_from(other.elements_); }
  /// Copies the elements of `other` on `stream`, without waiting.
  Event copy_from_buffer_async(const TypedBuffer& other, const Stream& stream) const {
    return elements_.copy_from(other.elements_, stream);
  }
  /// Another name for `copy_from_buffer`.
  void copy_from(const TypedBuffer& other) const { copy_from_buffer(other); }
  /// Another name for `copy_from_buffer_async`.
  Event copy_from_async(const TypedBuffer& other, const Stream& stream) const {
    return copy_from_buffer_async(other, stream);
  }

  /// Sets every element to `value`, and blocks until that is done.
  void fill(const T& value) const { elements_.fill(scalar(value)); }
  /// Sets every element to `value` on `stream`, without waiting.
  Event fill_async(const T& value, const Stream& stream) const {
    return ferry::fill(view(), scalar(value), stream);
  }

  /// Describes the buffer as text, without blocking.
  template <class U>
  friend std::string to_string(const TypedBuffer<U>& buffer);

 private:
  explicit TypedBuffer(detail::ElementBuffer elements) : elements_(std::move(elements)) {}

  Scalar scalar(const T& value) const { return {dtype(), std::as_bytes(std::span(&value, 1))}; }

  detail::ElementBuffer elements_;
};

/// Describes the buffer as text, without blocking.
template <class T>
std::string to_string(const TypedBuffer<T>& buffer) {
  return buffer.elements_.describe();
}

/// Another name for `TypedBuffer`. Despite the name, it works on every device.
template <class T>
using CudaBuffer = TypedBuffer<T>;

}  // namespace ferry

#pragma GCC visibility pop
