#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <nanobind/nanobind.h>

/// Helpers for the GIL. Three rules prevent deadlocks, and crashes at exit:
///
/// - Whatever may block, or may call a driver, runs `without_gil`.
/// - A Python object that the library keeps is made by `share`, so dropping it never takes the GIL.
/// - The library calls Python only through a `Callback`.
namespace ferry::python {

namespace nb = nanobind;

/// Records the main thread, and installs the handlers for exit and fork. Call it once, as the
/// module is imported.
void watch_interpreter();

[[nodiscard]] bool holds_gil() noexcept;

/// Whether this is the thread on which Python handles signals.
[[nodiscard]] bool is_main_thread() noexcept;

/// Whether this is a thread of `Callback::run_isolated`.
[[nodiscard]] bool is_isolated_thread() noexcept;

/// Releases the GIL for its lifetime, if the thread holds it.
class WithoutGil {
 public:
  WithoutGil() noexcept;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

template <class Function>
decltype(auto) without_gil(Function&& function) {
  const WithoutGil released;
  return std::forward<Function>(function)();
}

/// Releases the GIL for the whole of a binding, whose arguments must be C++ values already.
using ReleasesGil = nb::call_guard<WithoutGil>;

/// The base of objects whose destructor needs the GIL.
class Disposable {
 public:
  Disposable() = default;
  Disposable(const Disposable&) = delete;
  Disposable& operator=(const Disposable&) = delete;
  virtual ~Disposable() = default;

  /// Deletes `object` now if this thread holds the GIL and is not isolated. Otherwise queues it for
  /// `collect`.
  static void dispose(Disposable* object) noexcept;

  /// Deletes the queued objects. It is called after each wait, and is also scheduled on the main
  /// thread. The caller must hold the GIL.
  static void collect() noexcept;

 private:
  Disposable* next_ = nullptr;
};

/// Makes a `T` whose destructor needs the GIL. Any thread may drop the last reference, even after
/// the interpreter has gone.
template <class T, class... Args>
[[nodiscard]] std::shared_ptr<T> share(Args&&... args) {
  struct Box final : Disposable {
    explicit Box(Args&&... given) : value(std::forward<Args>(given)...) {}
    T value;
  };
  const std::shared_ptr<Box> box(new Box(std::forward<Args>(args)...), Disposable::dispose);
  return {box, &box->value};
}

/// Destroys `object` with the GIL released, because its destructor takes a pager's or a block
/// cache's lock. An isolated thread leaves this to another thread, because the caller of
/// `run_isolated` may hold that lock.
template <class T>
void drop_without_gil(T object) noexcept {
  struct Dropper {
    explicit Dropper(T&& given) noexcept : value(std::move(given)) {}
    Dropper(const Dropper&) = delete;
    Dropper& operator=(const Dropper&) = delete;
    ~Dropper() {
      const WithoutGil released;
      const T dropped(std::move(value));
    }
    T value;
  };
  if (is_isolated_thread()) {
    static_cast<void>(share<Dropper>(std::move(object)));
  } else {
    const Dropper now(std::move(object));
  }
}

/// Returns an exception's type name and message. The caller holds the GIL.
[[nodiscard]] std::string describe(const nb::python_error& error);

/// A Python function that any thread may copy, call and drop. Its exception is thrown as a
/// `std::runtime_error` with the same type name and message.
class Callback {
 public:
  explicit Callback(nb::handle function) : function_(share<nb::object>(nb::borrow(function))) {}

  template <class... Args>
  void operator()(Args&&... args) const {
    const GilScope scope;
    call(nb::make_tuple(std::forward<Args>(args)...));
  }

  /// Calls `function` with the GIL held. A Python exception is thrown as `std::runtime_error`.
  static void run(const std::function<void()>& function);

  /// As `run`, for a caller that may hold one of the library's locks. `function` runs on a new
  /// thread, where no signal handler, garbage collection or disposal can re-enter the library.
  static void run_isolated(const std::function<void()>& function);

  /// Whether this thread is inside a callback.
  [[nodiscard]] static bool is_running() noexcept;

 private:
  /// Holds the GIL. Throws `InvalidState` if the interpreter is exiting.
  class GilScope {
   public:
    GilScope();
    GilScope(const GilScope&) = delete;
    GilScope& operator=(const GilScope&) = delete;
    ~GilScope();

   private:
    PyGILState_STATE state_;
  };

  void call(const nb::tuple& arguments) const;

  std::shared_ptr<nb::object> function_;
};

}  // namespace ferry::python
