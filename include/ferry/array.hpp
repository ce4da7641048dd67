#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include <ferry/buffer_view.hpp>
#include <ferry/detail/function.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/scalar.hpp>
#include <ferry/stream.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// An immutable, row-major tensor on a device. Its value is computed once, when it is first needed:
/// by `eval`, `view`, `to_vector` or `async_eval_with_event`. Copies share the value.
///
/// The calls that build an array check their arguments and submit no work. Each result lives on the
/// device of the stream that was passed. A chain of layout and dtype steps runs as one copy, unless
/// that would skip a rounding or a device.
class Array {
 public:
  /// A host function for `defer`: any callable that takes the output and the inputs, as views of
  /// host-visible memory.
  using Producer = detail::Function<const BufferView&, const std::vector<BufferView>&>;
  /// A kernel launcher for `defer`: any callable that takes the output, the inputs and the native
  /// stream.
  using KernelProducer = detail::Function<const BufferView&, const std::vector<BufferView>&, void*>;

  /// Makes an array from a range of values, which are copied before the call returns. Throws
  /// `InvalidArgument` unless there is one value for each element of `shape`.
  template <std::ranges::contiguous_range Range>
    requires HasDType<std::ranges::range_value_t<Range>>
  [[nodiscard]] static Array from_host(const Range& values, const Shape& shape,
                                       const Stream& stream) {
    return from_host(std::as_bytes(std::span(values)), shape,
                     dtype_of<std::ranges::range_value_t<Range>>, stream);
  }
  /// Makes an array of any dtype from its bytes, which are copied before the call returns. Throws
  /// `InvalidArgument` unless their number is `byte_size(shape, dtype)`.
  [[nodiscard]] static Array from_host(std::span<const std::byte> bytes, const Shape& shape,
                                       DType dtype, const Stream& stream);

  /// Makes an array of zeros.
  [[nodiscard]] static Array zeros(const Shape& shape, DType dtype, const Stream& stream);
  /// Makes an array in which every element is `value`. The dtype is that of `value`.
  [[nodiscard]] static Array full(const Shape& shape, const Scalar& value, const Stream& stream);

  /// Makes an array whose elements `producer(output, inputs)` computes in a host task. The producer
  /// must write all of `output`. On a device other than the CPU, the inputs are first copied to the
  /// host, and the output is then copied to the device.
  [[nodiscard]] static Array defer(const Shape& shape, DType dtype, std::vector<Array> inputs,
                                   Producer producer, const Stream& stream);
  /// Makes an array whose elements `producer(output, inputs, native_stream)` computes on the
  /// device, as in `Stream::launch`. The producer must write all of `output`. Throws
  /// `DeviceMismatch` unless the inputs are on the stream's device.
  [[nodiscard]] static Array defer(const Shape& shape, DType dtype, std::vector<Array> inputs,
                                   KernelProducer producer, const Stream& stream);

  /// Returns the elements cast to `dtype`. Throws `Unsupported` for a cast from or to a packed or
  /// quantised dtype.
  [[nodiscard]] Array astype(DType dtype, const Stream& stream) const;
  /// Returns the array with its axes reordered, as by `BufferView::permuted`.
  [[nodiscard]] Array transpose(List<std::int64_t> axes, const Stream& stream) const;
  /// Returns positions `start:stop` along one axis, as `BufferView::sliced` counts them.
  [[nodiscard]] Array slice(std::int64_t axis, std::int64_t start, std::int64_t stop,
                            const Stream& stream) const;
  /// Returns the same elements in another shape, with no copy. Throws `InvalidArgument` if the
  /// number of elements differs.
  [[nodiscard]] Array reshape(const Shape& shape) const;
  /// Returns a copy of the array, in new memory on the stream's device.
  [[nodiscard]] Array to(const Stream& stream) const;

  /// Returns the extents.
  [[nodiscard]] const Shape& shape() const;
  /// Returns the type of the elements.
  [[nodiscard]] DType dtype() const;
  /// Returns the device that holds the value, or that will hold it.
  [[nodiscard]] Device device() const;
  /// Returns the size of the value in bytes.
  [[nodiscard]] std::size_t nbytes() const { return byte_size(shape(), dtype()); }

  /// Computes the value if necessary, and blocks until it is complete. Throws the error of any step
  /// that failed.
  void eval() const;

  /// Submits the work that computes the value, without waiting, and returns a read-only view. Work
  /// on the view is ordered after the computation.
  [[nodiscard]] BufferView view() const;
  /// Lets an array be passed wherever a view is expected, by calling `view()`.
  operator BufferView() const { return view(); }

  /// Computes the value and copies it to the host, blocking until both are done. Throws
  /// `InvalidArgument` unless the array has the dtype of `T`, and otherwise as `eval` does.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::vector<T> to_vector() const {
    detail::check_element_type("Array::to_vector", detail::element_type_of<T>, dtype());
    // A vector of bool is packed, so it is made from bytes.
    using Element = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
    std::vector<Element> values(shape().elements());
    read(std::as_writable_bytes(std::span(values)));
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Blocks until the value is complete, and returns it as a writable buffer. The buffer takes over
  /// the array's memory if nothing else shares that memory, and is otherwise a copy.
  [[nodiscard]] Buffer into_buffer() &&;

 private:
  friend struct detail::Internal;
  Array(std::shared_ptr<detail::ArrayNode> node, Shape shape) noexcept
      : node_(std::move(node)), shape_(std::move(shape)) {}

  void read(std::span<std::byte> bytes) const;

  std::shared_ptr<detail::ArrayNode> node_;
  Shape shape_;
};

/// Submits the work that computes `arrays`, without waiting, and returns one event for all of it.
/// If no work is left to do, the event is complete and has no device.
[[nodiscard]] Event async_eval_with_event(List<Array> arrays);

/// Submits the work that computes `arrays`, without waiting, and times it on `stream`. The stream
/// waits for any arrays that other streams compute.
[[nodiscard]] TimedEvaluation async_eval_timed(List<Array> arrays, const Stream& stream);

/// Describes the array as text, without blocking.
[[nodiscard]] std::string to_string(const Array& array);

}  // namespace ferry

#pragma GCC visibility pop
