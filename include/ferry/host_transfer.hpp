#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <ferry/array.hpp>
#include <ferry/buffer_view.hpp>
#include <ferry/memory.hpp>

#pragma GCC visibility push(default)

namespace ferry {

class HostTransferBuffer;
class ImmutableHostTransferBuffer;
class PendingDeviceTransfer;
class PendingHostTransfer;
class SubmittedDeviceTransfer;

namespace detail {

/// The accessors that `HostTransferBuffer` and `ImmutableHostTransferBuffer` share.
class HostTensor {
 public:
  /// Returns the extents.
  [[nodiscard]] Shape shape() const { return *view_.shape(); }
  /// Returns the type of the elements.
  [[nodiscard]] DType dtype() const { return *view_.dtype(); }
  /// Returns the number of elements.
  [[nodiscard]] std::size_t size() const { return shape().elements(); }
  /// Returns whether there are no elements.
  [[nodiscard]] bool empty() const { return nbytes() == 0; }
  /// Returns the size of the elements in bytes.
  [[nodiscard]] std::size_t nbytes() const { return view_.size(); }
  /// Returns the bytes that the buffer counts for in `host_transfer_memory_stats`: its size,
  /// rounded up to the unit in which such memory is allocated.
  [[nodiscard]] std::size_t capacity() const;
  /// Returns the policy that the buffer was made with.
  [[nodiscard]] HostTransferPolicy policy() const;
  /// Returns the kind of memory that the buffer was given.
  [[nodiscard]] HostTransferStorageKind storage_kind() const;

  /// Returns the bytes in place. Blocks until pending writes are complete, and throws their error.
  [[nodiscard]] std::span<const std::byte> as_bytes() const { return view_.as_bytes(); }
  /// Returns the elements in place, and blocks as `as_bytes` does. Throws `InvalidArgument` unless
  /// the buffer has the dtype of `T`.
  template <class T>
  [[nodiscard]] std::span<const T> as_span() const {
    check<T>("as_span");
    return {reinterpret_cast<const T*>(as_bytes().data()), size()};
  }

  /// Returns a view of the whole tensor.
  [[nodiscard]] BufferView view() const;
  /// Lets the buffer be passed wherever a view is expected.
  operator BufferView() const { return view(); }

 protected:
  HostTensor(BufferView view, HostTransferPolicy policy) noexcept
      : view_(std::move(view)), policy_(policy) {}

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void check(const char* operation) const {
    check_element_type(operation, element_type_of<T>, dtype());
  }

 private:
  BufferView view_;
  HostTransferPolicy policy_;
};

}  // namespace detail

/// A tensor in the host memory that a device transfers fastest, such as pinned memory on CUDA. It
/// can be moved but not copied, and its one owner may write it.
class HostTransferBuffer : public detail::HostTensor {
 public:
  /// Allocates an uninitialised tensor for transfers to and from `device`. Throws `Unsupported` if
  /// the device cannot meet the policy, and `OutOfMemory` if there is no room.
  HostTransferBuffer(const Shape& shape, DType dtype,
                     HostTransferPolicy policy = HostTransferPolicy::Transfer,
                     const Device& device = Device::best());

  HostTransferBuffer(HostTransferBuffer&&) noexcept = default;
  HostTransferBuffer& operator=(HostTransferBuffer&&) noexcept = default;

  /// Starts to copy `array` into a new transfer buffer for the stream's device, without waiting.
  static PendingHostTransfer copy_from_array(const Array& array, HostTransferPolicy policy,
                                             const Stream& stream);

  /// Returns the bytes in place for writing. Blocks until pending reads and writes are complete,
  /// and throws the error of a write that failed.
  [[nodiscard]] std::span<std::byte> as_writable_bytes() { return view().as_writable_bytes(); }
  /// Returns the elements in place for writing, and blocks as `as_writable_bytes` does. Throws
  /// `InvalidArgument` unless the buffer has the dtype of `T`.
  template <class T>
  [[nodiscard]] std::span<T> as_writable_span() {
    check<T>("as_writable_span");
    return {reinterpret_cast<T*>(as_writable_bytes().data()), size()};
  }

  /// Starts to copy the buffer into a new array on the stream's device, without waiting. The buffer
  /// moves into the result, which gives it back. If the call throws, the caller keeps the buffer.
  PendingDeviceTransfer copy_to_array(const Stream& stream) &&;

  /// Makes the memory permanently read-only, also through views that already exist. Never blocks.
  [[nodiscard]] ImmutableHostTransferBuffer freeze() &&;
};

/// A transfer buffer that `freeze` has made read-only. Copies share the memory, and several threads
/// may use them at once.
class ImmutableHostTransferBuffer : public detail::HostTensor {
 public:
  /// Starts to copy the buffer into a new array on the stream's device, without waiting.
  SubmittedDeviceTransfer copy_to_array(const Stream& stream) const;

 private:
  friend struct detail::Internal;
  explicit ImmutableHostTransferBuffer(HostTensor frozen) noexcept
      : HostTensor(std::move(frozen)) {}
};

/// A copy of an array to the host that is in flight. Destroying this object neither waits for the
/// copy nor cancels it.
class [[nodiscard]] PendingHostTransfer {
 public:
  /// Returns the copy's event, without blocking.
  [[nodiscard]] Event completion() const;
  /// Blocks until the copy is complete, and returns the filled buffer. Throws if the copy failed.
  HostTransferBuffer synchronize() &&;
  /// Returns the buffer and the copy's event, without blocking. Reading the buffer still waits for
  /// the copy.
  [[nodiscard]] std::pair<HostTransferBuffer, Event> into_parts() &&;

 private:
  friend struct detail::Internal;
  PendingHostTransfer(HostTransferBuffer buffer, Event event) noexcept
      : buffer_(std::move(buffer)), event_(std::move(event)) {}

  HostTransferBuffer buffer_;
  Event event_;
};

/// A copy of a writable transfer buffer to a device that is in flight. Destroying this object
/// neither waits for the copy nor cancels it.
class [[nodiscard]] PendingDeviceTransfer {
 public:
  /// Returns the copy's event, without blocking.
  [[nodiscard]] Event completion() const;
  /// Blocks until the copy is complete, and returns the new array and the source buffer, which is
  /// ready for reuse. Throws if the copy failed.
  std::pair<Array, HostTransferBuffer> synchronize() &&;

 private:
  friend struct detail::Internal;
  PendingDeviceTransfer(Array array, HostTransferBuffer source, Event event) noexcept
      : array_(std::move(array)), source_(std::move(source)), event_(std::move(event)) {}

  Array array_;
  HostTransferBuffer source_;
  Event event_;
};

/// A copy of a frozen transfer buffer to a device that is in flight. Destroying this object neither
/// waits for the copy nor cancels it.
class [[nodiscard]] SubmittedDeviceTransfer {
 public:
  /// Returns the new array, without blocking. Work on the array is ordered after the copy.
  [[nodiscard]] Array value() const;
  /// Returns the copy's event, without blocking.
  [[nodiscard]] Event completion() const;
  /// Blocks until the copy is complete, and returns the new array. Throws if the copy failed.
  Array synchronize() &&;
  /// Returns the new array and the copy's event, without blocking.
  [[nodiscard]] std::pair<Array, Event> into_parts() &&;

 private:
  friend struct detail::Internal;
  SubmittedDeviceTransfer(Array array, Event event) noexcept
      : array_(std::move(array)), event_(std::move(event)) {}

  Array array_;
  Event event_;
};

/// Describes the buffer as text, without blocking.
[[nodiscard]] std::string to_string(const HostTransferBuffer& buffer);
/// Describes the buffer as text, without blocking.
[[nodiscard]] std::string to_string(const ImmutableHostTransferBuffer& buffer);
/// Describes the transfer as text, without blocking.
[[nodiscard]] std::string to_string(const PendingHostTransfer& transfer);
/// Describes the transfer as text, without blocking.
[[nodiscard]] std::string to_string(const PendingDeviceTransfer& transfer);
/// Describes the transfer as text, without blocking.
[[nodiscard]] std::string to_string(const SubmittedDeviceTransfer& transfer);

}  // namespace ferry

#pragma GCC visibility pop
