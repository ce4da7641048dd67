#pragma once

#include <memory>
#include <utility>

#include <nanobind/nanobind.h>

#include <ferry/array.hpp>
#include <ferry/buffer_view.hpp>

#include "gil.hpp"

namespace ferry::python {

/// What keeps a pager from reusing some memory. A Python `Lease` shares it with all views of that
/// memory, and `release()` empties it. Each export has its own reference to the lease, because
/// another library's tensor cannot be told that its memory has gone.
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

  /// Whether it is a value, which by convention no consumer writes.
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

/// One of the library's classes that convert to a view.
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

/// Null if the object is of another type.
[[nodiscard]] const Viewable* as_viewable(nb::handle object) noexcept;

/// Binds a class of memory that prints as its `to_string` does.
template <class T>
nb::class_<Bound<T>, Viewable> bind_memory_class(nb::module_& module, const char* name,
                                                 const char* doc) {
  nb::class_<Bound<T>, Viewable> type(module, name, doc);
  type.def("__repr__", [](const Bound<T>& self) { return to_string(self.value); });
  return type;
}

/// A binding that calls `Method` on the C++ object, with no arguments.
template <class T, auto Method>
auto ask(const Bound<T>& self) {
  return (self.value.*Method)();
}

}  // namespace ferry::python
