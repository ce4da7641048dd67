#pragma once

#include <filesystem>

#pragma GCC visibility push(default)

/// Tracing records a timeline of the library's work, in the JSON format that Perfetto opens. To
/// trace a whole run, set the environment variable `FERRY_TRACE` to a path.
namespace ferry {

/// Starts to record all work that the process submits from now on, for the trace file at `path`.
/// Throws `Io` if the file cannot be written, and `InvalidState` if a trace is already being
/// recorded.
void start_trace(const std::filesystem::path& path);

/// Stops recording and finishes the trace file, as a normal exit also does. Work that is still in
/// flight is left out. Does nothing if no trace is being recorded. Throws `Io` if any part of the
/// file could not be written.
void stop_trace();

}  // namespace ferry

#pragma GCC visibility pop
