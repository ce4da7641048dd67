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

/// Some of a buffer's bytes, perhaps seen as a strided tensor. It keeps the buffer alive. Making a
/// view moves no data, and a view that would leave its buffer is refused with `OutOfRange`.
class BufferView {
 public:
  /// The whole buffer, with its descriptor's dtype and shape.
  BufferView(Buffer buffer);
  /// Untyped bytes.
  BufferView(Buffer buffer, std::size_t offset, std::size_t size);
  /// Untyped bytes of anything that converts to a view, counted from its `offset()`.
  BufferView(const BufferView& whole, std::size_t offset, std::size_t size);

  /// Views the caller's host memory, and holds `owner` for as long as anything uses it; its deleter
  /// may run on a copy worker, so it should not block. With no owner, the caller keeps the memory
  /// alive until then. Views of the same addresses are ordered against each other.
  [[nodiscard]] static BufferView wrap(void* pointer, std::size_t size,
                                       std::shared_ptr<const void> owner = nullptr);
  /// The same, read-only.
  [[nodiscard]] static BufferView wrap(const void* pointer, std::size_t size,
                                       std::shared_ptr<const void> owner = nullptr);
  [[nodiscard]] static BufferView wrap(std::nullptr_t, std::size_t size,
                                       std::shared_ptr<const void> owner = nullptr) {
    return wrap(static_cast<void*>(nullptr), size, std::move(owner));
  }
  /// The same, with the dtype of `T`.
  template <HasDType T, std::size_t Extent>
  [[nodiscard]] static BufferView wrap(std::span<T, Extent> values,
                                       std::shared_ptr<const void> owner = nullptr) {
    return wrap(values.data(), values.size_bytes(), std::move(owner)).typed(dtype_of<T>);
  }

  [[nodiscard]] const Buffer& buffer() const {
    check_alive();
    return buffer_;
  }
  /// The lowest byte that the view touches, the bytes from there to its highest, and their sum.
  [[nodiscard]] std::size_t offset() const {
    check_alive();
    return offset_;
  }
  [[nodiscard]] std::size_t size() const {
    check_alive();
    return size_;
  }
  [[nodiscard]] std::size_t end_offset() const { return offset() + size(); }
  [[nodiscard]] std::optional<DType> dtype() const {
    check_alive();
    return dtype_;
  }
  [[nodiscard]] std::optional<Shape> shape() const;
  /// In elements. Empty without a shape.
  [[nodiscard]] std::vector<std::int64_t> strides() const;
  /// Whether the elements lie side by side in row-major order.
  [[nodiscard]] bool is_contiguous() const;

  /// The device's address of the first element, for use in `Stream::launch`. Does not wait. Throws
  /// `Unsupported` on a device that has no addresses.
  [[nodiscard]] void* device_ptr() const;

  /// The bytes from `offset()` to `end_offset()`. Blocks until pending writes to them are complete,
  /// and throws the error of work that failed to write them. A task that declared a strided view
  /// does not wait, and must leave its gaps alone. Throws `UsageViolation` unless the memory is
  /// host-visible and has `MapRead`.
  [[nodiscard]] std::span<const std::byte> as_bytes() const;
  /// The same, but waits for pending reads too, and needs `MapWrite`.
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

  /// The same bytes as another dtype. The shape is kept unless the width of an element changes.
  [[nodiscard]] BufferView typed(DType dtype) const;
  /// A row-major tensor at the start of this view, which must be contiguous.
  [[nodiscard]] BufferView shaped(const Shape& shape) const;
  /// Other strides from the same first element. They count elements and may be zero or negative.
  [[nodiscard]] BufferView strided(List<std::int64_t> strides) const;
  /// Another shape as well, which may be larger: a broadcast or a sliding window.
  [[nodiscard]] BufferView strided(const Shape& shape, List<std::int64_t> strides) const;
  /// Axis `i` of the result is axis `axes[i]` of this view. Negative axes count from the end.
  [[nodiscard]] BufferView permuted(List<std::int64_t> axes) const;
  /// NumPy's `start:stop:step` along one axis: negative positions count from the end, those beyond
  /// it are clamped, and `std::nullopt` leaves that side open.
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
  std::optional<detail::Layout> layout_;  // Its origin counts from `offset_`.
};

/// Allocates a writable, row-major tensor in the device's own memory, and leaves its elements
/// uninitialised. The memory lives as long as any view of it, or any work that uses it. Throws
/// `NoDevice` if the device will not open, and `OutOfMemory`.
[[nodiscard]] BufferView empty(const Shape& shape, DType dtype, const Device& device);

[[nodiscard]] std::string to_string(const BufferView& view);

}  // namespace ferry

#pragma GCC visibility pop
