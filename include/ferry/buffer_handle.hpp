#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>

#include <ferry/text.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// A back end's own reference to some memory: a payload, such as a pointer or a `WGPUBuffer`, and a
/// range of bytes within it. A handle does not own the memory, except that a generic handle keeps
/// its object alive.
class BufferHandle {
 public:
  /// Says which back end a handle is for, and so what its payload is.
  enum class Kind : std::uint8_t {
    Cpu,      ///< A pointer to host memory.
    Cuda,     ///< A `CUdeviceptr`.
    Metal,    ///< An `MTLBuffer`.
    WebGpu,   ///< A `WGPUBuffer`.
    Generic,  ///< An object of a custom back end.
  };

  /// Makes a null handle.
  BufferHandle() noexcept = default;

  /// Makes a handle to `size` bytes of host memory.
  [[nodiscard]] static BufferHandle cpu(void* pointer, std::size_t size) noexcept {
    return {Kind::Cpu, pointer, size};
  }
  /// Makes a handle from a `CUdeviceptr`.
  [[nodiscard]] static BufferHandle cuda(std::uint64_t address, std::size_t size) noexcept {
    return cuda(reinterpret_cast<void*>(address), size);  // NOLINT(performance-no-int-to-ptr)
  }
  /// Makes a handle from a device pointer, such as `cudaMalloc` gives.
  template <class Pointer>
    requires std::is_convertible_v<Pointer, void*>
  [[nodiscard]] static BufferHandle cuda(Pointer pointer, std::size_t size) noexcept {
    return {Kind::Cuda, pointer, size};
  }
  /// Makes a handle from an `MTLBuffer`.
  [[nodiscard]] static BufferHandle metal(void* buffer, std::size_t size) noexcept {
    return {Kind::Metal, buffer, size};
  }
  /// Makes a handle from a `WGPUBuffer`.
  [[nodiscard]] static BufferHandle webgpu(void* buffer, std::size_t size) noexcept {
    return {Kind::WebGpu, buffer, size};
  }
  /// Makes a handle that shares an object of a custom back end. Two such handles can be equal only
  /// if they share the same object.
  template <class T>
  [[nodiscard]] static BufferHandle generic(std::shared_ptr<T> object, std::size_t size) noexcept {
    BufferHandle handle(Kind::Generic, const_cast<std::remove_const_t<T>*>(object.get()), size);
    handle.object_ = std::move(object);
    handle.type_ = &typeid(std::shared_ptr<T>);
    return handle;
  }
  /// Makes a handle that takes over an object of a custom back end. Only copies of this handle are
  /// equal to it.
  template <class T>
  [[nodiscard]] static BufferHandle generic(T object, std::size_t size) {
    return generic(std::make_shared<T>(std::move(object)), size);
  }

  /// Returns the payload: a `CUdeviceptr` for `Kind::Cuda`, and otherwise a pointer. Throws
  /// `InvalidArgument` if the handle is of another kind.
  template <Kind Expected>
  [[nodiscard]] auto get() const {
    expect(Expected);
    if constexpr (Expected == Kind::Cuda) {
      return id();
    } else {
      return payload_;
    }
  }
  /// Returns the object of a generic handle. Throws `InvalidArgument` unless the object is a `T`.
  template <class T>
  [[nodiscard]] T& get() const {
    expect(typeid(std::shared_ptr<T>));
    return *static_cast<T*>(payload_);
  }

  /// Returns which back end the handle is for.
  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  /// Returns where the bytes start within the payload. This is always 0 for `Cpu` and `Cuda`, whose
  /// payloads are addresses.
  [[nodiscard]] std::size_t offset() const noexcept { return offset_; }
  /// Returns the number of bytes that the handle refers to.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Returns the address of the payload as a number, which identifies the payload.
  [[nodiscard]] std::uint64_t id() const noexcept {
    return reinterpret_cast<std::uintptr_t>(payload_);
  }
  /// Returns whether the handle is neither null nor empty.
  [[nodiscard]] bool is_valid() const noexcept {
    return payload_ != nullptr && size_ > 0 && (kind_ != Kind::Generic || object_);
  }

  /// Returns a handle to `size` of the bytes, from `offset` on. Throws `OutOfRange` unless they all
  /// lie within this handle.
  [[nodiscard]] BufferHandle subrange(std::size_t offset, std::size_t size) const;

  /// Two handles are equal if they refer to the same range of the same payload.
  friend bool operator==(const BufferHandle& a, const BufferHandle& b) noexcept {
    return a.kind_ == b.kind_ && a.payload_ == b.payload_ && a.offset_ == b.offset_ &&
           a.size_ == b.size_;
  }

 private:
  BufferHandle(Kind kind, void* payload, std::size_t size) noexcept
      : payload_(payload), size_(size), kind_(kind) {}

  void expect(Kind kind) const;
  void expect(const std::type_info& type) const;

  void* payload_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t size_ = 0;
  std::shared_ptr<const void> object_;
  const std::type_info* type_ = nullptr;
  Kind kind_ = Kind::Cpu;
};

/// Returns the name of the kind.
[[nodiscard]] std::string to_string(BufferHandle::Kind kind);
/// Describes the handle as text, without blocking.
[[nodiscard]] std::string to_string(const BufferHandle& handle);

}  // namespace ferry

/// Lets a handle be the key of an unordered container.
template <>
struct std::hash<ferry::BufferHandle> {
  std::size_t operator()(const ferry::BufferHandle& handle) const noexcept {
    return std::hash<std::uint64_t>()((handle.id() + handle.offset()) * 31 + handle.size());
  }
};

#pragma GCC visibility pop
