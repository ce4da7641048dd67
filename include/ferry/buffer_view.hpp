#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <ferry/buffer.hpp>
#include <ferry/detail/layout.hpp>
#include <ferry/list.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// A range of a buffer's bytes, which may have a dtype, a shape and strides. Every transfer takes
/// views, and every buffer and array type converts to one. A view keeps its buffer alive.
///
/// Making a view moves no data and does not wait. A view that would reach outside its buffer is
/// refused with `OutOfRange`.
class BufferView {
 public:
  /// Views the whole buffer, with the dtype and shape of its descriptor.
  BufferView(Buffer buffer);
  /// Views `size` bytes of the buffer from `offset` on, with no dtype or shape.
  BufferView(Buffer buffer, std::size_t offset, std::size_t size);
  /// Views `size` bytes of another view, with no dtype or shape. `offset` counts from
  /// `whole.offset()`.
  BufferView(const BufferView& whole, std::size_t offset, std::size_t size);

  /// Views the caller's own host memory, with no copy. Work on any views of the same addresses is
  /// ordered, as it is on one buffer.
  ///
  /// The library holds `owner` for as long as anything uses the memory. Its deleter may run on a
  /// copy worker, so it should not block. With no owner, the caller must keep the memory alive
  /// until all work on it is complete.
  [[nodiscard]] static BufferView wrap(void* pointer, std::size_t size,
                                       std::shared_ptr<const void> owner = nullptr);
  /// Views the caller's const host memory. The view is read-only.
  [[nodiscard]] static BufferView wrap(const void* pointer, std::size_t size,
                                       std::shared_ptr<const void> owner = nullptr);
  /// Makes an empty view. Throws `InvalidArgument` unless `size` is 0.
  [[nodiscard]] static BufferView wrap(std::nullptr_t, std::size_t size,
                                       std::shared_ptr<const void> owner = nullptr) {
    return wrap(static_cast<void*>(nullptr), size, std::move(owner));
  }
  /// Views a span of the caller's values, with the dtype of `T`. The view is read-only if `T` is
  /// const.
  template <HasDType T, std::size_t Extent>
  [[nodiscard]] static BufferView wrap(std::span<T, Extent> values,
                                       std::shared_ptr<const void> owner = nullptr) {
    return wrap(values.data(), values.size_bytes(), std::move(owner)).typed(dtype_of<T>);
  }

  /// Returns the buffer that holds the view's bytes.
  [[nodiscard]] const Buffer& buffer() const {
    check_alive();
    return buffer_;
  }
  /// Returns the position in the buffer of the lowest byte that the view touches.
  [[nodiscard]] std::size_t offset() const {
    check_alive();
    return offset_;
  }
  /// Returns the number of bytes from the view's lowest byte to its highest, including any gaps
  /// between strided elements.
  [[nodiscard]] std::size_t size() const {
    check_alive();
    return size_;
  }
  /// Returns the position just past the view's highest byte, which is `offset() + size()`.
  [[nodiscard]] std::size_t end_offset() const { return offset() + size(); }
  /// Returns the type of the elements, or nothing for untyped bytes.
  [[nodiscard]] std::optional<DType> dtype() const {
    check_alive();
    return dtype_;
  }
  /// Returns the extents, or nothing if the view has not been given a shape.
  [[nodiscard]] std::optional<Shape> shape() const;
  /// Returns the step along each axis, in elements. The list is empty if the view has no shape.
  [[nodiscard]] std::vector<std::int64_t> strides() const;
  /// Returns whether the elements lie side by side in row-major order.
  [[nodiscard]] bool is_contiguous() const;

  /// Returns the device's address of the first element. This does not wait for pending work, so use
  /// the address only inside `Stream::launch`. Throws `Unsupported` on a device that has no
  /// addresses.
  [[nodiscard]] void* device_ptr() const;

  /// Returns the bytes from `offset()` to `end_offset()`, in place. Blocks until pending writes to
  /// them are complete, and throws the error of any work that failed to write them. Throws
  /// `UsageViolation` unless the memory is host-visible and has `MapRead`.
  ///
  /// Inside a task that declared the view, the call waits for no other work, except that inside
  /// `launch` it waits for the native queue. The gaps of a strided view are then not the task's to
  /// use.
  [[nodiscard]] std::span<const std::byte> as_bytes() const;
  /// Returns the bytes in place for writing. It works as `as_bytes` does, but also waits for
  /// pending reads, and needs `MapWrite`.
  [[nodiscard]] std::span<std::byte> as_writable_bytes() const;

  /// Returns the elements in place, and blocks and throws as `as_bytes` does. Also throws
  /// `InvalidArgument` unless the view is contiguous, has the dtype of `T` and is aligned for `T`.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::span<const T> as_span() const {
    check_span("as_span", detail::element_type_of<T>, alignof(T));
    return {reinterpret_cast<const T*>(as_bytes().data()), size_ / sizeof(T)};
  }
  /// Returns the elements in place for writing, and blocks and throws as `as_writable_bytes` does.
  /// The view must meet the conditions of `as_span`.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::span<T> as_writable_span() const {
    check_span("as_writable_span", detail::element_type_of<T>, alignof(T));
    return {reinterpret_cast<T*>(as_writable_bytes().data()), size_ / sizeof(T)};
  }

  /// Copies the elements to the host in row-major order, from any device and any layout. Blocks
  /// until pending writes and the copy are complete, and throws their error. Throws
  /// `InvalidArgument` unless the view has the dtype of `T`.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::vector<T> to_vector() const {
    // A vector of bool is packed, so it is made from bytes.
    using Element = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
    std::vector<Element> values(count_elements("to_vector", detail::element_type_of<T>));
    read(std::as_writable_bytes(std::span(values)));
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Reinterprets the same bytes as `dtype`, without casting. The shape is kept unless the width of
  /// an element changes. In that case, and for an untyped view, it throws `InvalidArgument` unless
  /// the view is contiguous and holds a whole number of elements.
  [[nodiscard]] BufferView typed(DType dtype) const;
  /// Views the start of this view as a row-major tensor. Throws `InvalidArgument` unless this view
  /// is contiguous, and `OutOfRange` if it is too small.
  [[nodiscard]] BufferView shaped(const Shape& shape) const;
  /// Returns a view with the same shape and first element, but other strides. Strides count
  /// elements, and may be zero or negative. Throws `InvalidArgument` unless the view has a dtype
  /// and there is one stride for each axis.
  [[nodiscard]] BufferView strided(List<std::int64_t> strides) const;
  /// Changes the shape as well as the strides. The new shape may have more elements than the old
  /// one, as a broadcast or a sliding window does.
  [[nodiscard]] BufferView strided(const Shape& shape, List<std::int64_t> strides) const;
  /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this view. Negative axes count
  /// from the end. Throws `InvalidArgument` unless the view has a dtype and each axis is named
  /// once.
  [[nodiscard]] BufferView permuted(List<std::int64_t> axes) const;
  /// Takes `start:stop:step` along one axis, as NumPy does: negative positions count from the end,
  /// positions beyond the axis are clamped, and `std::nullopt` leaves that side open. Throws
  /// `OutOfRange` if there is no such axis, and `InvalidArgument` if `step` is 0 or the view has no
  /// dtype.
  [[nodiscard]] BufferView sliced(std::int64_t axis, std::optional<std::int64_t> start,
                                  std::optional<std::int64_t> stop, std::int64_t step = 1) const;

 private:
  friend struct detail::Internal;

  void check_alive() const {
    if (!buffer_.storage_) refuse_moved_from();
  }
  [[noreturn]] static void refuse_moved_from();
  BufferView with_layout(const char* operation, detail::Layout layout) const;
  std::size_t count_elements(const char* operation, detail::ElementType type) const;
  void check_span(const char* operation, detail::ElementType type, std::size_t alignment) const;
  void read(std::span<std::byte> bytes) const;

  Buffer buffer_;
  std::size_t offset_;
  std::size_t size_;
  std::optional<DType> dtype_;
  std::optional<detail::Layout> layout_;  // The layout's origin counts from `offset_`.
};

/// Allocates a writable, row-major tensor in the device's own memory, and leaves its elements
/// uninitialised. The memory lives as long as any view of it, or any work that uses it. Throws
/// `NoDevice` if the device will not open, and `OutOfMemory`.
[[nodiscard]] BufferView empty(const Shape& shape, DType dtype, const Device& device);

/// Describes the view as text, without blocking.
[[nodiscard]] std::string to_string(const BufferView& view);

}  // namespace ferry

#pragma GCC visibility pop
