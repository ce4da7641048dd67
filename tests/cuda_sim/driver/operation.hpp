#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "cuda_sim/driver/allocation.hpp"

namespace ferry::sim {

inline constexpr std::uint64_t never = std::numeric_limits<std::uint64_t>::max();

/// A vector clock. It stands for the operations of each stream up to that stream's number.
using Frontier = std::map<CUstream, std::uint64_t>;

inline void merge(Frontier& into, const Frontier& other) {
  for (const auto& [stream, number] : other) into[stream] = std::max(into[stream], number);
}

inline bool includes(const Frontier& frontier, CUstream stream, std::uint64_t number) {
  const auto found = frontier.find(stream);
  return found != frontier.end() && found->second >= number;
}

/// An entry in a stream. It is queued, then done, and then observed: a query or a wait has told
/// the host that it is done. Only the last step entitles the host to do anything.
struct Operation {
  enum class Kind : std::uint8_t { Marker, Copy, Fill, Kernel };

  struct Progress {
    std::uint64_t nanoseconds = 0;
    bool done = true;
  };

  struct Touch {
    std::shared_ptr<Allocation> allocation;
    Accesses::iterator access;
  };

  Kind kind = Kind::Marker;
  std::string_view function;
  std::function<Progress(Operation&)> advance;  // Does the next part. Markers have none.

  CUstream stream = nullptr;
  std::uint64_t number = 0;  // Its place in the stream, from 1.
  // The operation itself, and the operations before it that were unobserved when it was queued.
  Frontier frontier;
  CUresult error = CUDA_SUCCESS;
  std::uint64_t done_at = never;  // On the virtual clock.

  std::uint64_t queued_tick = 0;  // Ticks put the host's actions in order.
  std::uint64_t observed_tick = never;
  std::vector<Touch> touches;
  // Set once a violation has been reported, so that each operation gets at most one.
  bool blamed = false;
};

}  // namespace ferry::sim
