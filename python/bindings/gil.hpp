#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <nanobind/nanobind.h>

/// Where the library's threads meet the interpreter's. Three rules keep them from deadlock and from
/// a crash at exit:
///
/// - Whatever may block, or may call a driver, runs `without_gil`.
/// - A Python object that the library keeps is made by `share`, so dropping it never takes the GIL.
/// - The library calls Python only through a `Callback`.
namespace ferry::python {

namespace nb = nanobind;

/// Called once, as the module is imported.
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

/// For a binding whose arguments are C++ values already.
using ReleasesGil = nb::call_guard<WithoutGil>;

/// Something whose destructor needs the GIL.
class Disposable {
 public:
  Disposable() = default;
  Disposable(const Disposable&) = delete;
  Disposable& operator=(const Disposable&) = delete;
  virtual ~Disposable() = default;

  /// Deletes it now if this thread holds the GIL, and otherwise leaves that to `collect`.
  static void dispose(Disposable* object) noexcept;

  /// Deletes what other threads have left. It runs after each wait, and soon on the main thread in
  /// any case. The caller holds the GIL.
  static void collect() noexcept;

 private:
  Disposable* next_ = nullptr;
};

/// A `T` that any thread may be the last to drop, even after the interpreter has gone.
template <class T, class... Args>
[[nodiscard]] std::shared_ptr<T> share(Args&&... args) {
  struct Box final : Disposable {
    explicit Box(Args&&... given) : value(std::forward<Args>(given)...) {}
    T value;
  };
  const std::shared_ptr<Box> box(new Box(std::forward<Args>(args)...), Disposable::dispose);
  return {box, &box->value};
}

/// Destroys something whose destructor takes a pager's lock. An isolated thread leaves that to
/// another, because its own caller may hold the lock.
template <class T>
void drop_without_gil(T object) noexcept {
  struct Later {
    explicit Later(T&& given) noexcept : value(std::move(given)) {}
    Later(const Later&) = delete;
    Later& operator=(const Later&) = delete;
    ~Later() {
      const WithoutGil released;
      const T dropped(std::move(value));
    }
    T value;
  };
  if (is_isolated_thread()) {
    static_cast<void>(share<Later>(std::move(object)));
  } else {
    const Later now(std::move(object));
  }
}

/// A Python function that any thread may copy, call and drop. Its exception is thrown as a
/// `std::runtime_error` with the same type name and message.
class Callback {
 public:
  explicit Callback(nb::handle function) : function_(share<nb::object>(nb::borrow(function))) {}

  template <class... Args>
  void operator()(Args&&... args) const {
    const Entry entry;
    call(nb::make_tuple(std::forward<Args>(args)...));
  }

  /// Calls `function` with the GIL. Throws as a callback does.
  static void run(const std::function<void()>& function);

  /// The same, for a caller that may hold one of the library's locks. It gets
  /// a thread of its own, on which no signal handler, collection or disposal can come back into the
  /// library.
  static void run_isolated(const std::function<void()>& function);

  /// Whether this thread is inside one.
  [[nodiscard]] static bool is_running() noexcept;

 private:
  /// Holds the GIL. Throws `InvalidState` if the interpreter is exiting.
  class Entry {
   public:
    Entry();
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

   private:
    PyGILState_STATE state_;
  };

  void call(const nb::tuple& arguments) const;

  std::shared_ptr<nb::object> function_;
};

}  // namespace ferry::python
