#include "base/trace.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include <ferry/trace.hpp>

#include "base/checked.hpp"
#include "base/descriptor.hpp"
#include "base/process.hpp"

namespace ferry {
namespace detail::trace {

std::atomic<bool> recording = false;

namespace {

/// Track ids start here, because viewers treat a thread whose id equals its process's as the main
/// thread.
constexpr std::size_t first_track = 1000;

/// A file in the Trace Event format. Each group of tracks appears as a process, and each track as a
/// thread.
class TraceFile {
 public:
  explicit TraceFile(const std::filesystem::path& path) {
    for (const char* ending : {".safetensors", ".gguf", ".index.json"}) {
      if (std::error_code absent; path.native().ends_with(ending) && exists(path, absent)) {
        fail_on(path, ErrorCode::InvalidArgument, "a trace does not replace a checkpoint");
      }
    }
    file_ = Descriptor::try_open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (!file_) fail_to("create the trace", path);
  }

  /// Returns the JSON members that put an event on `track`, and names the track on first use.
  std::string on(const Track& track) {
    const std::size_t group = number_of(track.group);
    const auto [entry, fresh] = tracks_.try_emplace({group, track.number}, tracks_.size() + 1);
    std::string members = concat(R"("pid":)", group, R"(,"tid":)", first_track + entry->second);
    if (fresh) {
      name("thread_name", members,
           track.number == 0 ? track.kind : concat(track.kind, ' ', track.number));
    }
    return members;
  }

  std::size_t number_of(const std::string& group) {
    const auto [entry, fresh] = groups_.emplace(group, groups_.size() + 1);
    if (fresh) name("process_name", concat(R"("pid":)", entry->second), group);
    return entry->second;
  }

  /// Formats a duration in microseconds.
  static std::string length(Clock::duration time) {
    const auto nanoseconds = std::max<std::int64_t>(std::chrono::nanoseconds(time).count(), 0);
    return concat(nanoseconds / 1000, '.', std::to_string(1000 + nanoseconds % 1000).substr(1));
  }
  [[nodiscard]] std::string time(Clock::time_point point) const { return length(point - start_); }

  void add(const char* phase, std::string_view name, const std::string& members) {
    unwritten_ += concat(std::exchange(separator_, ",\n"), R"({"ph":")", phase, R"(","name":)",
                         json_string(name), ',', members, '}');
    if (unwritten_.size() >= 256 * KiB) write();
  }

  std::uint64_t new_arrow() noexcept { return ++arrows_; }

  void finish() {
    throw_if(failure);
    unwritten_ += "\n]}\n";
    write();
  }

  Failure failure;

 private:
  void name(const char* kind, const std::string& members, std::string_view text) {
    add("M", kind, members + R"(,"args":)" + Arguments().add("name", text).json());
  }

  void write() {
    file_.write(written_, std::as_bytes(std::span(unwritten_)));
    written_ += unwritten_.size();
    unwritten_.clear();
  }

  Descriptor file_;
  const Clock::time_point start_ = Clock::now();
  std::string unwritten_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const char* separator_ = "\n";
  std::uint64_t written_ = 0;
  std::uint64_t arrows_ = 0;
  std::map<std::string, std::size_t> groups_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::size_t> tracks_;
};

struct Recorder {
  std::mutex mutex;  // Guards `file`. Taken last of all locks.
  std::optional<TraceFile> file;
};

/// A forked child gets a recorder with no file, so it leaves its parent's trace alone.
Recorder& recorder() {
  static constinit ProcessLocal<Recorder> instance;
  return instance.get();
}

void record(FunctionRef<void(TraceFile&)> add) noexcept {
  attempt([&] {
    Recorder& shared = recorder();
    const std::lock_guard lock(shared.mutex);
    if (!shared.file || shared.file->failure) return;
    shared.file->failure = attempt([&] { add(*shared.file); });
  });
}

/// Prints an error that there is no caller to throw to.
void report(const Failure& failure) noexcept {
  if (failure) static_cast<void>(std::fprintf(stderr, "ferry: %s\n", failure->what()));
}

/// Starts the trace that `FERRY_TRACE` asks for, and finishes any trace at exit.
const struct EnvironmentTrace {
  EnvironmentTrace() noexcept {
    const char* const variable = std::getenv("FERRY_TRACE");
    if (variable == nullptr || *variable == '\0') return;
    report(attempt([variable] {
      std::string path = variable;
      if (const std::size_t mark = path.find("%p"); mark != std::string::npos) {
        path.replace(mark, 2, std::to_string(::getpid()));
      }
      start_trace(path);
    }));
  }
  EnvironmentTrace(const EnvironmentTrace&) = delete;
  EnvironmentTrace& operator=(const EnvironmentTrace&) = delete;
  ~EnvironmentTrace() { report(attempt(stop_trace)); }
} environment_trace;

}  // namespace

Track Track::of_this_thread() {
  static constinit std::atomic<std::uint64_t> threads = 0;
  thread_local const std::uint64_t number = ++threads;
  return {"host", "thread", number};
}

Arguments& Arguments::add(std::string_view key, std::string_view text) {
  return add_json(key, json_string(text));
}

Arguments& Arguments::add(std::string_view key, std::uint64_t number) {
  return add_json(key, std::to_string(number));
}

Arguments& Arguments::add_json(std::string_view key, const std::string& value) {
  members_ += concat(members_.empty() ? "" : ",", json_string(key), ':', value);
  return *this;
}

void slice(const Track& track, std::string_view name, Clock::time_point begin,
           Clock::time_point end, const Arguments& arguments) noexcept {
  record([&](TraceFile& file) {
    file.add("X", name,
             concat(file.on(track), R"(,"ts":)", file.time(begin), R"(,"dur":)",
                    TraceFile::length(end - begin), R"(,"args":)", arguments.json()));
  });
}

void arrow(const Track& from, Clock::time_point leaves, const Track& to,
           Clock::time_point arrives) noexcept {
  record([&](TraceFile& file) {
    const std::string shared = concat(R"(,"cat":"order","id":)", file.new_arrow(), R"(,"ts":)");
    file.add("s", "order", file.on(from) + shared + file.time(leaves));
    file.add("f", "order", file.on(to) + shared + file.time(arrives) + R"(,"bp":"e")");
  });
}

void occupancy(std::string_view pool, std::size_t active, std::size_t cached) noexcept {
  record([&](TraceFile& file) {
    file.add("C", pool,
             concat(R"("pid":)", file.number_of("pools"), R"(,"ts":)", file.time(Clock::now()),
                    R"(,"args":)", Arguments().add("active", active).add("cached", cached).json()));
  });
}

}  // namespace detail::trace

using namespace detail;

void start_trace(const std::filesystem::path& path) {
  trace::Recorder& shared = trace::recorder();
  const std::lock_guard lock(shared.mutex);
  if (shared.file) fail(ErrorCode::InvalidState, "start_trace: a trace is being recorded already");
  shared.file.emplace(path);
  trace::recording = true;
}

void stop_trace() {
  if (!trace::is_on()) return;
  trace::Recorder& shared = trace::recorder();
  const std::lock_guard lock(shared.mutex);
  trace::recording = false;
  const Failure failure = shared.file ? attempt([&] { shared.file->finish(); }) : nullptr;
  shared.file.reset();
  throw_if(failure);
}

}  // namespace ferry
