#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "pager/page.hpp"
#include "runtime/timeline.hpp"

namespace ferry::detail {

/// Why pages are fetched.
struct FetchReason {
  enum class Kind : std::uint8_t {
    Needed,     ///< By a lease.
    Predicted,  ///< By the policy, in the order in which they will be needed.
    Requested,  ///< By `Pager::prefetch`, in any order.
  };

  Kind kind;
  std::uint64_t stream = 0;  ///< The index of the lease's stream.
};

/// The timelines on which a pager fetches. Guarded by the pager's lock.
///
/// A transfer cannot overtake another on its timeline. So each stream's fetches run in the order in
/// which it needs them, separately from other streams' fetches and from all prefetches. Any
/// requested prefetch may be the next one needed, so only a few of those are submitted at a time.
class FetchQueues {
 public:
  explicit FetchQueues(OpenDevice& device);

  /// Whether a requested prefetch may start now. If not, ask again when a transfer has ended.
  [[nodiscard]] bool admits_request(std::span<Page* const> pages);
  /// Picks the timeline for a fetch that is about to be submitted, and counts the fetch against it.
  Timeline& assign(std::span<Page* const> pages, FetchReason reason);

 private:
  /// The totals of a queue's fetches since it was last seen idle.
  struct Load {
    bool is_busy = false;
    bool reads_file = false;
    std::size_t bytes = 0;
    std::uint64_t stream = 0;  // The stream of the latest fetch.
  };
  struct Queue {
    std::optional<Timeline> timeline;  // Made when it is first needed.
    Load load;
  };
  using Queues = std::array<Queue, 4>;

  void note_idle_queues();
  static Queue& least_loaded(Queues& queues) noexcept;

  OpenDevice& device_;
  Queues needed_;
  Timeline predicted_;
  Queues requested_;
};

}  // namespace ferry::detail
