#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/parking.hpp"

/// Adds events to the trace, if one is being recorded. The recording functions never throw:
/// `stop_trace` reports their errors.
namespace ferry::detail::trace {

extern std::atomic<bool> recording;

/// Callers check this first, so it is all that tracing costs while it is off.
inline bool is_on() noexcept { return recording.load(std::memory_order_relaxed); }

/// A row of the timeline, such as stream 3 of "cuda:0".
struct Track {
  std::string group;
  const char* kind;
  std::uint64_t number;

  static Track of_this_thread();
};

/// The details that a slice shows, as the members of a JSON object.
class Arguments {
 public:
  Arguments& add(std::string_view key, std::string_view text);
  Arguments& add(std::string_view key, std::uint64_t number);

  [[nodiscard]] std::string json() const { return '{' + members_ + '}'; }

 private:
  Arguments& add_json(std::string_view key, const std::string& value);

  std::string members_;
};

void slice(const Track& track, std::string_view name, Clock::time_point begin,
           Clock::time_point end, const Arguments& arguments) noexcept;

/// Draws an arrow from the slice on `from` at the time `leaves` to the slice on `to` at `arrives`.
void arrow(const Track& from, Clock::time_point leaves, const Track& to,
           Clock::time_point arrives) noexcept;

/// Records a pool's present numbers of active and cached bytes.
void occupancy(std::string_view pool, std::size_t active, std::size_t cached) noexcept;

}  // namespace ferry::detail::trace
