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
    Foreseen,   ///< By the policy, in the order in which they will be needed.
    Requested,  ///< By `Pager::prefetch`, in any order.
  };

  Kind kind;
  std::uint64_t stream = 0;  ///< The index of the lease's.
};

/// The timelines on which a pager fetches. The pager's lock guards it.
///
/// A transfer cannot overtake another on its timeline. So what a stream needs is fetched in the
/// order in which it needs it, apart from other streams' fetches and from all prefetches. And since
/// any requested prefetch may be the next to be needed, only a few are submitted at a time.
class FetchQueues {
 public:
  explicit FetchQueues(OpenDevice& device);

  /// Whether a requested prefetch may start now. If not, it may once a transfer has ended.
  [[nodiscard]] bool admits_request(std::span<Page* const> pages);
  /// The timeline to which the fetch of these pages is about to be submitted.
  Timeline& assign(std::span<Page* const> pages, FetchReason reason);

 private:
  /// The sum of a queue's fetches since it was last seen idle.
  struct Load {
    bool is_busy = false;
    bool reads_file = false;
    std::size_t bytes = 0;
    std::uint64_t stream = 0;  // That of the latest.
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
  Timeline foreseen_;
  Queues requested_;
};

}  // namespace ferry::detail
