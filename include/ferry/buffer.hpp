#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <ferry/buffer_descriptor.hpp>
#include <ferry/buffer_handle.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/device.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// An allocation of bytes on a device. Copies share the memory, which is freed once no handle and
/// no work in flight uses it. For a tensor with no special needs, `empty` is shorter.
class Buffer {
 public:
  /// Allocates from the device's pool, and blocks while any initial data or zeros are written.
  /// Throws `InvalidArgument` if the descriptor contradicts itself, and `OutOfMemory` if the pool
  /// has no room.
  Buffer(const Device& device, const BufferDescriptor& descriptor);

  /// Makes a buffer of memory that was allocated elsewhere, and holds `owner` for as long as
  /// anything uses that memory. The buffer gets a new id unless `id` is given. Blocks while any
  /// initial data or zeros are written.
  ///
  /// Throws `DeviceMismatch` for a handle of another back end, `OutOfRange` if the handle is too
  /// small, `InvalidArgument` if it is null or misaligned, and `UsageViolation` if the memory was
  /// not made for the descriptor's usage.
  [[nodiscard]] static Buffer adopt(const Device& device, const BufferDescriptor& descriptor,
                                    const BufferHandle& handle,
                                    std::shared_ptr<const void> owner = nullptr,
                                    std::optional<std::uint64_t> id = std::nullopt);

  /// Returns the number that identifies the buffer. It is never 0.
  [[nodiscard]] std::uint64_t id() const;
  /// Returns the device that the memory belongs to.
  [[nodiscard]] Device device() const;
  /// Returns the size in bytes.
  [[nodiscard]] std::size_t size() const;
  /// Returns what the buffer may be used for. Frozen and const memory has none of the flags that
  /// allow writing.
  [[nodiscard]] BufferUsage usage() const;
  /// Returns whether the buffer has every flag of `wanted`.
  [[nodiscard]] bool supports_usage(BufferUsage wanted) const { return usage().contains(wanted); }
  /// Returns the descriptor that the buffer was made with, less the initial data, which is not
  /// kept.
  [[nodiscard]] BufferDescriptor descriptor() const;
  /// Returns where the memory really is, which may differ from the descriptor's hint.
  [[nodiscard]] MemoryLocation location() const;
  /// Returns the back end's own handle for the memory. This does not wait for pending work, so use
  /// the memory only inside `Stream::launch`.
  [[nodiscard]] BufferHandle handle() const;

  /// Two buffers are equal if one is a copy of the other. Their contents are not compared.
  friend bool operator==(const Buffer&, const Buffer&) = default;

 private:
  friend class BufferView;
  friend struct detail::Internal;
  explicit Buffer(std::shared_ptr<detail::Storage> storage) noexcept
      : storage_(std::move(storage)) {}

  std::shared_ptr<detail::Storage> storage_;
};

/// Returns a new id for `Buffer::adopt`. It is never 0 and is never returned twice, on any thread.
[[nodiscard]] std::uint64_t generate_buffer_id() noexcept;

/// Describes the buffer as text, without blocking.
[[nodiscard]] std::string to_string(const Buffer& buffer);

}  // namespace ferry

#pragma GCC visibility pop
