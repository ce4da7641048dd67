#pragma once

#include <memory>
#include <utility>

#include <nanobind/nanobind.h>

#include <ferry/array.hpp>
#include <ferry/buffer_view.hpp>

#include "gil.hpp"

namespace ferry::python {

/// Holds the lease that keeps a pager from reusing some memory. A Python `Lease` shares its holder
/// with all views of that memory, and `release()` empties the holder. Each export has its own
/// reference to the lease, because another library's tensor cannot be told that its memory has
/// gone.
struct LeaseHolder {
  std::shared_ptr<const void> lease;
};

/// The base of every Python class that stands for memory. Every member needs the GIL.
class Viewable {
 public:
  explicit Viewable(std::shared_ptr<LeaseHolder> lease_holder = nullptr) noexcept
      : lease_holder_(std::move(lease_holder)) {}
  virtual ~Viewable() = default;

  /// Throws `InvalidState` if the memory is that of a lease that was released.
  [[nodiscard]] BufferView view() const;

  /// Whether the object is an immutable array, which consumers by convention do not write.
  [[nodiscard]] virtual bool is_value() const noexcept = 0;

  [[nodiscard]] const std::shared_ptr<LeaseHolder>& lease_holder() const noexcept {
    return lease_holder_;
  }

 protected:
  Viewable(const Viewable&) = default;
  Viewable(Viewable&&) noexcept = default;

 private:
  [[nodiscard]] virtual BufferView make_view() const = 0;

  std::shared_ptr<LeaseHolder> lease_holder_;
};

/// The Python object for a library class `T` that converts to a `BufferView`.
template <class T>
class Bound final : public Viewable {
 public:
  Bound(T object, std::shared_ptr<LeaseHolder> lease_holder = nullptr) noexcept
      : Viewable(std::move(lease_holder)), value(std::move(object)) {}

  [[nodiscard]] bool is_value() const noexcept override { return std::same_as<T, Array>; }

  T value;

 private:
  [[nodiscard]] BufferView make_view() const override {
    if constexpr (std::same_as<T, Array>) {
      return without_gil([array = value] { return array.view(); });
    } else {
      return value;
    }
  }
};

using View = Bound<BufferView>;

/// Returns the object as a `Viewable`, or null if it is of another type.
[[nodiscard]] const Viewable* as_viewable(nb::handle object) noexcept;

/// Binds `Bound<T>` as a subclass of `Viewable` that prints as `to_string` of its value.
template <class T>
nb::class_<Bound<T>, Viewable> bind_memory_class(nb::module_& module, const char* name,
                                                 const char* doc) {
  nb::class_<Bound<T>, Viewable> type(module, name, doc);
  type.def("__repr__", [](const Bound<T>& self) { return to_string(self.value); });
  return type;
}

/// A property getter that calls `Method` on the wrapped C++ object.
template <class T, auto Method>
auto getter(const Bound<T>& self) {
  return (self.value.*Method)();
}

}  // namespace ferry::python
