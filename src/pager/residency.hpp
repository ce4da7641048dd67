#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <ferry/pager.hpp>

#include "pager/backing.hpp"
#include "pager/group_lists.hpp"
#include "pager/group_set.hpp"
#include "pager/group_table.hpp"
#include "pager/lease_queue.hpp"
#include "pager/policy.hpp"

namespace ferry::detail {

/// The arguments of a call that leases groups.
struct LeaseRequest {
  const char* call;  ///< The call's name, for error messages.
  std::span<const std::string_view> keys;
  const Stream& stream;
  LeaseMode mode;
  const StopToken& stop;
  bool may_fetch = true;  ///< If false, the call neither fetches nor waits.
};

/// The state behind a pager: which groups are on the device, and which should be fetched next.
///
/// Room is made in two steps. Eviction subtracts a group from the *admitted* bytes at once, which
/// never stay above the budget. The group's memory leaves the ledger only when the last work that
/// uses it has ended, and nothing is allocated until the ledger has room.
class Residency {
 public:
  /// What a new lease gets.
  struct Grant {
    std::shared_ptr<Group> group;
    std::vector<std::shared_ptr<Storage>> memory;      ///< One for each page.
    std::vector<std::shared_ptr<Operation>> arrivals;  ///< Fetches not yet known to have succeeded.
    std::vector<std::shared_ptr<Operation>> earlier;   ///< Earlier users of a block's memory.
  };
  using Grants = SmallVector<Grant, 1>;

  Residency(OpenDevice& device, const PagerOptions& options);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  /// Stops the ledger's callbacks. They do not keep this object alive, so its idle memory is freed
  /// as soon as it is dropped.
  ~Residency();

  [[nodiscard]] OpenDevice& device() const noexcept { return device_; }
  [[nodiscard]] const std::shared_ptr<Ledger>& ledger() const noexcept { return ledger_; }

  void add(std::string_view key, Group::Pages pages);
  void remove(std::string_view key);
  bool contains(std::string_view key);
  void prefetch(std::string_view key);
  bool cancel_prefetch(std::string_view key);
  void synchronize();
  PagerStats stats();

  /// Blocks until the groups have memory, and grants all of them. Grants none if a fetch is needed
  /// and the request does not allow one. The caller must call `release` for each grant, and take
  /// off the claim that the grant adds to each page.
  Grants acquire(const LeaseRequest& request);
  /// Ends a lease that the thread `taker` acquired. `end` completes when the lease's work has
  /// ended, and is null if no work can have used the memory.
  void release(Group& group, std::thread::id taker, const std::shared_ptr<Operation>& end) noexcept;

 private:
  using Lock = std::unique_lock<DeferringMutex>;
  using State = Group::State;
  using GroupQueue = std::deque<std::weak_ptr<Group>>;
  struct RoomWaiter {
    const GroupSet* set;
    Clock::time_point since;
  };

  Lock lock();
  void retire(Group& group) noexcept;

  void admit(Group& group, State state) noexcept;
  void evict(Group& group) noexcept;
  void pin(Group& group) noexcept;
  void unpin(Group& group) noexcept;

  [[nodiscard]] bool is_requested(const Group& group) const noexcept;
  [[nodiscard]] double distance(const Group& group) const noexcept;
  /// Among a bounded sample of groups, evicts the eligible group that is needed last. Returns false
  /// if there is none, or if it is needed in under `nearest` uses.
  bool evict_one(FunctionRef<bool(const Group&)> eligible, double nearest = 0) noexcept;
  void evict_for_room(Group& group) noexcept;
  void make_room(bool wait_for_best_victim) noexcept;
  void evict_any_free_groups() noexcept;
  std::size_t draining_bytes() noexcept;

  [[nodiscard]] GroupSet find(const LeaseRequest& request) const;
  [[nodiscard]] bool fits_beside_leases(const GroupSet& set) const noexcept;
  [[nodiscard]] bool can_lease_at_once(const GroupSet& set) const noexcept;
  void await_turn(Lock& held, GroupSet& set, const LeaseRequest& request);
  void await_room(Lock& held, const GroupSet& set, const LeaseRequest& request);
  bool await_change(Lock& held, Ledger::Epoch seen, Clock::duration longest, const StopToken& stop);
  [[nodiscard]] bool leaves_room_for_earlier_calls(const GroupSet& set) const noexcept;
  [[nodiscard]] bool waits_for_calling_task() const;
  bool try_fetch(const GroupSet& set, FetchReason reason, bool is_stuck = false);
  [[nodiscard]] bool expects_memory_back() noexcept;
  Grants grant_all(const GroupSet& set, LeaseMode mode);

  void advance() noexcept;
  void continue_saves() noexcept;
  void plan_ahead() noexcept;
  bool try_admit(Group& group, GroupQueue& unfetched) noexcept;
  void fetch_ahead(GroupQueue& unfetched, FetchReason::Kind kind);

  OpenDevice& device_;
  const std::shared_ptr<Ledger> ledger_;
  const std::size_t budget_;

  DeferringMutex mutex_;  // Guards everything below. Work in flight never takes it.
  PagerStats stats_;
  Backing backing_;
  const std::unique_ptr<ResidencyPolicy> policy_;
  std::uint64_t uses_ = 0;
  GroupTable groups_;

  GroupLists lists_;
  std::size_t admitted_bytes_ = 0;
  std::vector<std::shared_ptr<Page>> draining_;  // Pages that were evicted while in use.

  LeaseQueue lease_queue_;
  // Calls that wait for room, the earliest first. Prefetches wait until there are none.
  std::vector<RoomWaiter> awaiting_room_;

  GroupQueue prefetch_requests_;  // Passed to `prefetch`, and not yet admitted.
  GroupQueue requested_;          // Admitted for a `prefetch`, and not yet fetched.
  GroupQueue predicted_;          // Admitted on the policy's prediction, and not yet fetched.
  // Pauses prefetching, from a failure until the user's next `acquire` or `prefetch`.
  bool backed_off_ = false;
  Failure save_failure_;  // The latest failure to write a block back.
};

}  // namespace ferry::detail
