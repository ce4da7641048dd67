#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <nanobind/nanobind.h>

#include <ferry/buffer_view.hpp>
#include <ferry/load_options.hpp>
#include <ferry/pager.hpp>
#include <ferry/scalar.hpp>
#include <ferry/stream.hpp>

#include "gil.hpp"

namespace ferry::python {

/// A parameter that takes any of the ways in which Python spells a `T`. It is converted in the
/// binding's body, with the GIL, because nanobind's own conversions cannot say why they failed.
template <class T>
struct Like {
  [[nodiscard]] T get() const;

  nb::object object;
};

/// A number of bytes, or text such as "256MiB".
struct ByteCount {
  std::size_t bytes;
};

template <>
ByteCount Like<ByteCount>::get() const;
template <>
Device Like<Device>::get() const;
template <>
DType Like<DType>::get() const;
template <>
ReadMode Like<ReadMode>::get() const;
template <>
PagerPolicy Like<PagerPolicy>::get() const;
template <>
TensorRegion Like<TensorRegion>::get() const;
template <>
Scalar Like<Scalar>::get() const;
template <>
Shape Like<Shape>::get() const;

/// A parameter that takes any library's tensor. `import_view` converts it.
using TensorLike = Like<BufferView>;

template <class T>
[[nodiscard]] std::optional<T> get(const std::optional<Like<T>>& argument) {
  return argument ? std::optional(argument->get()) : std::nullopt;
}

/// The stream for a call's work. A call with no `stream=` gets a private stream, and blocks.
struct Placement {
  /// Uses `given`, or else makes a stream on `device`, or else on the best device. Throws
  /// `DeviceMismatch` if `given` and `device` disagree.
  Placement(const std::optional<Stream>& given, const std::optional<Device>& device);

  Stream stream;
  bool blocks;
};

/// Returns a new `tensorferry.Shape`, or null with a Python error set.
[[nodiscard]] nb::handle shape_to_python(const Shape& shape) noexcept;

template <class T>
inline constexpr auto python_name = nullptr;
template <>
inline constexpr auto python_name<TensorRegion> =
    nb::detail::const_name("tensorferry._types.Region");
template <>
inline constexpr auto python_name<BufferView> =
    nb::detail::const_name("tensorferry._types.TensorLike");
template <>
inline constexpr auto python_name<ByteCount> = nb::detail::const_name("int | str");
template <>
inline constexpr auto python_name<Device> = nb::detail::const_name("tensorferry._types.DeviceLike");
template <>
inline constexpr auto python_name<DType> = nb::detail::const_name("tensorferry._types.DTypeLike");
template <>
inline constexpr auto python_name<ReadMode> = nb::detail::const_name("ReadMode | str");
template <>
inline constexpr auto python_name<PagerPolicy> = nb::detail::const_name("PagerPolicy | str");
template <>
inline constexpr auto python_name<Scalar> = nb::detail::const_name("complex");
template <>
inline constexpr auto python_name<Shape> = nb::detail::const_name("collections.abc.Sequence[int]");

}  // namespace ferry::python

namespace nanobind::detail {

// NOLINTBEGIN(readability-identifier-naming): nanobind chooses the names
template <class T>
struct type_caster<ferry::python::Like<T>> {
  NB_TYPE_CASTER(ferry::python::Like<T>, ferry::python::python_name<T>)

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = borrow(source);
    return true;
  }
};

template <>
struct type_caster<ferry::Shape> {
  NB_TYPE_CASTER(ferry::Shape, const_name("tensorferry._types.Shape"))

  static handle from_cpp(const ferry::Shape& shape, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return ferry::python::shape_to_python(shape);
  }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail
