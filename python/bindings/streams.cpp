#include <ferry/stream.hpp>

#include "errors.hpp"
#include "import.hpp"
#include "module.hpp"
#include "wait.hpp"

namespace ferry::python {
namespace {

using Seconds = std::chrono::duration<double>;
using Task = nb::typed<nb::callable, nb::object()>;
using Kernel = nb::typed<nb::callable, nb::object(std::uintptr_t)>;
using TensorList = std::vector<TensorLike>;
using OnComplete = nb::typed<nb::callable, nb::object(EventStatus)>;

Event on_complete(const Event& self, const OnComplete& callback) {
  // The status is passed as a copy, which Python may keep.
  return without_gil([&, call = Callback(callback)] {
    return self.on_complete([call](const EventStatus& status) { call(EventStatus(status)); });
  });
}

void bind_event(nb::module_& module) {
  bind_class<EventStatus>(module, "EventStatus", "An event's state, and its error if it failed.")
      .def_ro("state", &EventStatus::state, "Whether the work is pending, is done, or has failed.")
      .def_prop_ro(
          "error",
          [](const EventStatus& self) {
            return self.error ? to_exception(*self.error) : nb::none();
          },
          nb::for_getter(nb::sig("def error(self) -> Error | None")),
          "The exception that the work failed with, or `None`.");

  bind_class<Event>(module, "Event",
                    "Stands for the completion of submitted work. It can be awaited in asyncio. If "
                    "the work failed, each wait and `is_complete` raise its error.")
      .def(nb::init<>(), "Makes an event that is already complete, and has no device.")
      .def("synchronize", &wait, "Blocks until the work is complete.")
      .def(
          "wait_for",
          [](const Event& self, double seconds) { return wait_for(self, Seconds(seconds)); },
          "seconds"_a, "Blocks for at most `seconds`, and returns whether the work is complete.")
      .def(
          "is_complete", [](const Event& self) { return wait_for(self, {}); },
          "Returns whether the work is complete, and raises its error if it failed. Never blocks.")
      .def("status", &Event::status,
           "Returns the event's state and error. Never blocks and never raises.")
      .def("on_complete", &on_complete, "callback"_a,
           "Arranges for `callback(status)` to be called on one of the library's threads, once the "
           "work is done or has failed. Never blocks. Returns an event for that call, which fails "
           "if the callback raises.")
      .def("wait_on", &Event::wait_on, "stream"_a, ReleasesGil(),
           "Orders the stream's later work after this event, as `stream.wait_event(event)` does.")
      .def_prop_ro("device", &Event::device, "The device whose work this is, or `None`.")
      .def_prop_ro("backend", &Event::backend, "The kind of back end that completes the event.")
      .def(
          "__await__",
          [](nb::handle self) {
            return nb::module_::import_("tensorferry._asyncio")
                .attr("wait")(self)
                .attr("__await__")();
          },
          nb::sig("def __await__(self) -> collections.abc.Generator[typing.Any, None, None]"));
}

void bind_timing(nb::module_& module) {
  const auto try_elapsed = [](const TimedEvaluation& self) -> std::optional<double> {
    const auto elapsed = without_gil([&] { return self.try_elapsed(); });
    return elapsed ? std::optional(Seconds(*elapsed).count()) : std::nullopt;
  };
  bind_class<TimedEvaluation>(
      module, "TimedEvaluation",
      "The time that some work takes on a device, from `Stream.timed` or `async_eval_timed`.")
      .def_prop_ro("event", &TimedEvaluation::event,
                   "The event that completes at the end of the interval.")
      .def("is_complete", &TimedEvaluation::is_complete,
           "Returns whether the interval has ended. Never blocks.")
      .def(
          "synchronize", [](const TimedEvaluation& self) { wait(self.event()); },
          "Blocks until the interval has ended.")
      .def(
          "elapsed",
          [try_elapsed](const TimedEvaluation& self) {
            wait(self.event());
            return *try_elapsed(self);
          },
          "Blocks until the interval has ended, and returns its length in seconds.")
      .def("try_elapsed", try_elapsed,
           "Returns the interval's length in seconds, or `None` if it has not ended.");
}

std::vector<BufferView> import_written(const TensorList& tensors, const Stream& stream) {
  std::vector<BufferView> views;
  for (const TensorLike& tensor : tensors) views.push_back(import_destination(tensor, &stream));
  return views;
}

Event submit(const Stream& self, const Task& task, const TensorList& reads,
             const TensorList& writes) {
  const std::vector<BufferView> read = import_views(reads, &self);
  const std::vector<BufferView> written = import_written(writes, self);
  return without_gil([&, call = Callback(task)] { return self.submit(read, written, call); });
}

Event launch(const Stream& self, const Kernel& kernel, const TensorList& reads,
             const TensorList& writes) {
  const std::vector<BufferView> read = import_views(reads, &self);
  const std::vector<BufferView> written = import_written(writes, self);
  const auto with_address = [call = Callback(kernel)](void* native) {
    call(reinterpret_cast<std::uintptr_t>(native));
  };
  return without_gil([&] { return self.launch(read, written, with_address); });
}

TimedEvaluation timed(const Stream& self, const Task& submit_work) {
  const WithoutGil released;
  return self.timed([&] {
    // The function is called on this thread, so its exception can pass through unchanged.
    const nb::gil_scoped_acquire held;
    submit_work();
  });
}

}  // namespace

void bind_streams(nb::module_& module) {
  bind_event(module);
  bind_timing(module);

  with_equality(
      bind_class<Stream>(
          module, "Stream",
          "A queue of work on one device. Its work runs in order, and independently of other "
          "streams. After a failure its later work is skipped, until `recover()` is called."))
      .def(
          "__init__",
          [](Stream* self, const std::optional<Like<Device>>& device) {
            new (self) Stream(Placement(std::nullopt, get(device)).stream);
          },
          "device"_a = nb::none(), "Makes a new stream on `device`, by default the best one.")
      .def_static(
          "borrow",
          [](const Like<Device>& device, std::uintptr_t handle) {
            return without_gil([handle, named = device.get()] {
              return Stream::borrow(named, std::bit_cast<void*>(handle));
            });
          },
          "device"_a, "handle"_a,
          "Wraps the caller's native stream, such as a `CUstream`, given as an integer. A call on "
          "the result returns once its work is on the native stream, so the caller's next kernel "
          "follows it.")
      .def_prop_ro("index", &Stream::index, "A number that no other stream of this process has.")
      .def_prop_ro("device", &Stream::device, "The device that runs the stream's work.")
      .def(
          "synchronize",
          [](const Stream& self) { wait(without_gil([&] { return self.record(); })); },
          "Blocks until all work submitted so far is complete, and raises the first error.")
      .def("wait_event", &Stream::wait_event, "event"_a, ReleasesGil(),
           "Orders the stream's later work after `event`, without blocking.")
      .def("record", &Stream::record, ReleasesGil(),
           "Returns an event that completes when all work submitted so far has.")
      .def("recover", &Stream::recover, ReleasesGil(),
           "Lets work submitted from now on run even if earlier work fails or has failed.")
      .def(
          "native_handle",
          [](const Stream& self) { return reinterpret_cast<std::uintptr_t>(self.native_handle()); },
          ReleasesGil(),
          "Returns the native stream as an integer, or 0 if there is none. Blocks until all work "
          "submitted so far is on it.")
      .def("submit", &submit, "task"_a, nb::kw_only(), "reads"_a = nb::tuple(),
           "writes"_a = nb::tuple(),
           "Queues a call of `task()` on another thread, and returns its event. The task is "
           "ordered with the stream, and with other work on the tensors in `reads` and `writes`. "
           "If it raises, the event fails with `TaskFailedError`.")
      .def("launch", &launch, "kernel"_a, nb::kw_only(), "reads"_a = nb::tuple(),
           "writes"_a = nb::tuple(),
           "Queues a call of `kernel(native_stream)`, which puts the caller's own work on the "
           "native stream. That work is ordered as a task from `submit` is. Returns its event.")
      .def("timed", &timed, "submit_work"_a,
           "Calls `submit_work()` now, and returns an interval that times the work that it submits "
           "to this stream.");
}

}  // namespace ferry::python
