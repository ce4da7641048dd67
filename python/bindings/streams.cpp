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
      .def_ro("state", &EventStatus::state)
      .def_prop_ro(
          "error",
          [](const EventStatus& self) {
            return self.error ? to_exception(*self.error) : nb::none();
          },
          nb::for_getter(nb::sig("def error(self) -> Error | None")));

  bind_class<Event>(module, "Event",
                    "The completion of submitted work. It can be awaited in asyncio. If the work "
                    "failed, every wait and completed query raises that error.")
      .def(nb::init<>(), "An event that is complete, with no device.")
      .def("synchronize", &wait, "Blocks until the work is complete.")
      .def(
          "wait_for",
          [](const Event& self, double seconds) { return wait_for(self, Seconds(seconds)); },
          "seconds"_a, "Blocks for at most that long, and says whether the work is complete.")
      .def(
          "is_complete", [](const Event& self) { return wait_for(self, {}); }, "Never blocks.")
      .def("status", &Event::status, "Never blocks and never raises.")
      .def("on_complete", &on_complete, "callback"_a,
           "Has a thread of the library's call `callback(status)` once the work is done or has "
           "failed. Never blocks. Gives an event for the call, which fails if that raises.")
      .def("wait_on", &Event::wait_on, "stream"_a, ReleasesGil(),
           "The same as `stream.wait_event(self)`.")
      .def_prop_ro("device", &Event::device)
      .def_prop_ro("backend", &Event::backend)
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
  bind_class<TimedEvaluation>(module, "TimedEvaluation", "An interval on a device's timeline.")
      .def_prop_ro("event", &TimedEvaluation::event, "The end of the interval.")
      .def("is_complete", &TimedEvaluation::is_complete, "Never blocks.")
      .def(
          "synchronize", [](const TimedEvaluation& self) { wait(self.event()); },
          "Blocks until the interval has ended.")
      .def(
          "elapsed",
          [try_elapsed](const TimedEvaluation& self) {
            wait(self.event());
            return *try_elapsed(self);
          },
          "Blocks until the interval has ended, and gives its length in seconds.")
      .def("try_elapsed", try_elapsed, "The same, or None if it has not ended.");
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
    const nb::gil_scoped_acquire held;  // It is called on this thread, and its exception is kept.
    submit_work();
  });
}

}  // namespace

void bind_streams(nb::module_& module) {
  bind_event(module);
  bind_timing(module);

  with_equality(bind_class<Stream>(module, "Stream",
                                   "Work on a stream runs in order, and independently of other "
                                   "streams. After a failure it is skipped, until `recover()`."))
      .def(
          "__init__",
          [](Stream* self, const std::optional<Like<Device>>& device) {
            new (self) Stream(Placement(std::nullopt, get(device)).stream);
          },
          "device"_a = nb::none(), "A new stream. By default it is on the best device.")
      .def_static(
          "borrow",
          [](const Like<Device>& device, std::uintptr_t handle) {
            return without_gil([handle, named = device.get()] {
              return Stream::borrow(named, std::bit_cast<void*>(handle));
            });
          },
          "device"_a, "handle"_a,
          "Works on the caller's native stream. Each call returns once its work is on it.")
      .def_prop_ro("index", &Stream::index, "A number that no other stream of this process has.")
      .def_prop_ro("device", &Stream::device)
      .def(
          "synchronize",
          [](const Stream& self) { wait(without_gil([&] { return self.record(); })); },
          "Blocks until all work so far is complete, and raises the first error.")
      .def("wait_event", &Stream::wait_event, "event"_a, ReleasesGil(),
           "Orders later work after `event`, without blocking.")
      .def("record", &Stream::record, ReleasesGil(), "An event for all work so far.")
      .def("recover", &Stream::recover, ReleasesGil(),
           "Lets work submitted from now on run even if earlier work fails or has failed.")
      .def(
          "native_handle",
          [](const Stream& self) { return reinterpret_cast<std::uintptr_t>(self.native_handle()); },
          ReleasesGil(), "The native stream, once all work so far is on it; 0 if there is none.")
      .def("submit", &submit, "task"_a, nb::kw_only(), "reads"_a = nb::tuple(),
           "writes"_a = nb::tuple(),
           "Calls `task()` on another thread, in order with the stream and with other work on the "
           "memory that it declares. Its exception becomes `TaskFailedError`.")
      .def("launch", &launch, "kernel"_a, nb::kw_only(), "reads"_a = nb::tuple(),
           "writes"_a = nb::tuple(),
           "Calls `kernel(native_stream)` to put the caller's own work on the stream, ordered as "
           "`submit` orders it.")
      .def("timed", &timed, "submit_work"_a,
           "Calls `submit_work()` now, and times what it submits to this stream.");
}

}  // namespace ferry::python
