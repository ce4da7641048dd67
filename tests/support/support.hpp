#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include <ferry/ferry.hpp>

/// Helpers for tests. They use the public interface only.
namespace ferry::testing {

using Bytes = std::vector<std::uint8_t>;

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;

inline constexpr BufferUsage any_usage =
    BufferUsage::ReadWrite | BufferUsage::MapRead | BufferUsage::MapWrite;

/// Returns bytes that vary with their position and with the seed.
Bytes pattern(std::size_t size, unsigned seed = 1);

/// Allocates uninitialised, untyped memory.
Buffer allocate(const Device& device, std::size_t size);

Buffer buffer_of(const Device& device, const Bytes& bytes);

/// Makes a row-major tensor that holds `values`. It is a vector if no shape is given.
template <class T>
BufferView tensor_of(const Device& device, const std::vector<T>& values,
                     const std::optional<Shape>& shape = std::nullopt) {
  return Buffer(device, BufferDescriptor(values.size() * sizeof(T), any_usage)
                            .with_dtype(dtype_of<T>)
                            .with_shape(shape.value_or(Shape{std::ssize(values)}))
                            .with_initial_data(values));
}

/// Returns a view's elements in row-major order. It copies on a stream of its own, and blocks.
Bytes read(const BufferView& view);

template <class T>
std::vector<T> values_of(const BufferView& view) {
  const Bytes bytes = read(view);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::uint8_t*>(values.data()));
  return values;
}

/// Compares large runs of bytes without printing them.
::testing::AssertionResult same_bytes(const Bytes& actual, const Bytes& expected);

/// Checks that `action` throws an `Error` with that code, whose message has all of `words`.
::testing::AssertionResult throws(ErrorCode code, const std::function<void()>& action,
                                  std::initializer_list<std::string_view> words = {});

/// Checks that waiting for `event` throws an `Error` with that code and those words.
::testing::AssertionResult fails(const Event& event, ErrorCode code,
                                 std::initializer_list<std::string_view> words = {});

/// Checks that an event is still pending after a pause in which unblocked work would have finished.
::testing::AssertionResult stays_pending(const Event& event);

/// Submits a task that throws `message` instead of writing `writes`.
Event fail_on(const Stream& stream, const std::vector<BufferView>& writes = {},
              const char* message = "boom");

/// A task that blocks its stream, and work on the memory that it declares, until the gate is opened
/// or destroyed.
class Gate {
 public:
  explicit Gate(const Stream& stream, const std::vector<BufferView>& reads = {},
                const std::vector<BufferView>& writes = {});
  Gate(Gate&&) noexcept = default;
  ~Gate() { open(); }

  /// Blocks until the task is running.
  void await_entry() const;
  void open() const;
  [[nodiscard]] const Event& event() const { return event_; }

 private:
  struct Latches;
  std::shared_ptr<Latches> latches_;
  Event event_;
};

/// Runs `body(0)` to `body(count - 1)` on threads that start together, and waits for them.
void in_threads(int count, const std::function<void(int)>& body);

/// Returns a field of /proc/self/status, such as "VmRSS" (in bytes) or "Threads". Returns nothing
/// on systems other than Linux.
std::optional<std::size_t> process_status(std::string_view field);

/// Whether a sanitizer is on. Its shadow memory and threads distort `process_status`.
bool is_sanitized();

}  // namespace ferry::testing
