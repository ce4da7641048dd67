#include "gil.hpp"

#include <atomic>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>

#include <pthread.h>
#include <unistd.h>

#include <ferry/error.hpp>

namespace ferry::python {
namespace {

constinit std::atomic<unsigned long> main_thread = 0;
constinit std::atomic<Disposable*> undeleted = nullptr;
constinit thread_local int callbacks_running = 0;
constinit thread_local bool is_isolated = false;

/// Lets a thread without the GIL call into the interpreter safely. The interpreter's shutdown waits
/// until no such guard exists. A guard converts to false once shutdown has begun, and the thread
/// must then leave the interpreter alone.
class InterpreterGuard {
 public:
  InterpreterGuard() noexcept { ++active; }
  InterpreterGuard(const InterpreterGuard&) = delete;
  InterpreterGuard& operator=(const InterpreterGuard&) = delete;
  ~InterpreterGuard() { --active; }

  explicit operator bool() const noexcept { return !closed; }

  static void close() noexcept {
    closed = true;
    const WithoutGil released;
    while (active > 0) std::this_thread::yield();
  }
  static void forget_other_threads() noexcept { active = 0; }

 private:
  static inline constinit std::atomic<int> active = 0;
  static inline constinit std::atomic<bool> closed = false;
};

/// Before 3.14, Python ends a thread that wants the GIL during shutdown with `pthread_exit`, whose
/// unwinding would abort the process at the first `noexcept`. Such a thread stops here instead.
template <class Function>
auto surviving_shutdown(Function may_take_gil) noexcept {
  try {
    return may_take_gil();
  } catch (...) {
    for (;;) pause();
  }
}

/// Disables Python's cycle collector while any instance exists. The GIL guards the count.
class PausedCollection {
 public:
  PausedCollection() noexcept {
    if (pauses++ == 0) was_enabled = PyGC_Disable() != 0;
  }
  PausedCollection(const PausedCollection&) = delete;
  PausedCollection& operator=(const PausedCollection&) = delete;
  ~PausedCollection() {
    if (--pauses == 0 && was_enabled) PyGC_Enable();
  }

 private:
  static inline constinit int pauses = 0;
  static inline constinit bool was_enabled = false;
};

}  // namespace

std::string describe(const nb::python_error& error) {
  std::string text = nb::type_name(error.type()).c_str();
  const nb::object message = nb::steal(PyObject_Str(error.value().ptr()));
  const char* utf8 = message.is_valid() ? PyUnicode_AsUTF8(message.ptr()) : nullptr;
  if (utf8 == nullptr) PyErr_Clear();
  if (utf8 != nullptr && *utf8 != '\0') text.append(": ").append(utf8);
  return text;
}

void watch_interpreter() {
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(main.attr("ident"));
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([] { InterpreterGuard::close(); }));
  pthread_atfork(nullptr, nullptr, [] {
    main_thread = PyThread_get_thread_ident();
    InterpreterGuard::forget_other_threads();
  });
}

// `PyGILState_Check` answers yes on every thread after shutdown, or once there is a subinterpreter.
bool holds_gil() noexcept {
#if PY_VERSION_HEX >= 0x030D0000
  const PyThreadState* attached = PyThreadState_GetUnchecked();
#else
  const PyThreadState* attached = _PyThreadState_UncheckedGet();
#endif
  return attached != nullptr && attached == PyGILState_GetThisThreadState();
}

bool is_main_thread() noexcept { return PyThread_get_thread_ident() == main_thread; }

bool is_isolated_thread() noexcept { return is_isolated; }

WithoutGil::WithoutGil() noexcept : state_(holds_gil() ? PyEval_SaveThread() : nullptr) {}

WithoutGil::~WithoutGil() {
  if (state_ == nullptr) return;
  surviving_shutdown([this] { PyEval_RestoreThread(state_); });
  Disposable::collect();
}

void Disposable::dispose(Disposable* object) noexcept {
  if (holds_gil() && !is_isolated) {
    const nb::error_scope pending_error;
    delete object;
    return;
  }
  Disposable* earlier = undeleted.load();
  do {
    object->next_ = earlier;
  } while (!undeleted.compare_exchange_weak(earlier, object));

  const InterpreterGuard may_enter;
  if (earlier != nullptr || !may_enter) return;
  const auto collect_on_main_thread = [](void* /*nothing*/) {
    collect();
    return 0;
  };
  Py_AddPendingCall(collect_on_main_thread, nullptr);
}

void Disposable::collect() noexcept {
  if (undeleted.load(std::memory_order_relaxed) == nullptr || is_isolated) return;
  const nb::error_scope pending_error;
  for (Disposable* object = undeleted.exchange(nullptr); object != nullptr;) {
    delete std::exchange(object, object->next_);
  }
}

void Callback::run(const std::function<void()>& function) {
  const GilScope scope;
  const std::exception_ptr thrown = surviving_shutdown([&function] {
    try {
      function();
    } catch (const nb::python_error& error) {
      // The library turns this exception into an error of its own, so the signal is raised again
      // for the caller to see.
      if (error.matches(PyExc_KeyboardInterrupt) && is_main_thread()) PyErr_SetInterrupt();
      return std::make_exception_ptr(std::runtime_error(describe(error)));
    } catch (const std::exception&) {
      return std::current_exception();
    }
    return std::exception_ptr();
  });
  if (thrown) std::rethrow_exception(thrown);
}

void Callback::run_isolated(const std::function<void()>& function) {
  if (is_isolated) throw Error(ErrorCode::InvalidState, "an allocator may not call an allocator");
  std::exception_ptr thrown;
  const WithoutGil released;
  std::thread([&] {
    is_isolated = true;
    try {
      run([&function] {
        const PausedCollection paused;
        function();
      });
    } catch (const std::exception&) {
      thrown = std::current_exception();
    }
  }).join();
  if (thrown) std::rethrow_exception(thrown);
}

bool Callback::is_running() noexcept { return callbacks_running > 0; }

Callback::GilScope::GilScope() {
  const InterpreterGuard may_enter;
  if (!may_enter) throw Error(ErrorCode::InvalidState, "the Python interpreter is exiting");
  state_ = PyGILState_Ensure();
  ++callbacks_running;
}

Callback::GilScope::~GilScope() {
  --callbacks_running;
  Disposable::collect();  // The main thread may be blocked, and never run its pending call.
  PyGILState_Release(state_);
}

void Callback::call(const nb::tuple& arguments) const {
  const nb::object result = nb::steal(
      surviving_shutdown([&] { return PyObject_CallObject(function_->ptr(), arguments.ptr()); }));
  if (!result.is_valid()) throw std::runtime_error(describe(nb::python_error()));
}

}  // namespace ferry::python
