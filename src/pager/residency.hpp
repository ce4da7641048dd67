#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/pager.hpp>

#include "pager/backing.hpp"
#include "pager/group_table.hpp"

namespace ferry::detail {

/// The state behind a pager: which groups are on the device, and which should be next.
///
/// Room is made in two steps. Evicting takes a group out of the *admitted* bytes at once, and those
/// never stay above the budget. Its memory comes off the ledger only when the last work that uses
/// it has let go, and nothing is allocated until the ledger has room.
class Residency {
 public:
  /// What a new lease gets.
  struct Grant {
    std::shared_ptr<Group> group;
    std::vector<std::shared_ptr<Storage>> memory;      ///< Of each page.
    std::vector<std::shared_ptr<Operation>> arrivals;  ///< That are not known to have succeeded.
    std::vector<std::shared_ptr<Operation>> earlier;   ///< Other users of a block's memory.
  };

  Residency(OpenDevice& device, const PagerOptions& options);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  /// The ledger's calls do not keep it alive, so its idle memory is back when it is dropped.
  ~Residency();

  [[nodiscard]] OpenDevice& device() const noexcept { return device_; }
  [[nodiscard]] const std::shared_ptr<Ledger>& ledger() const noexcept { return ledger_; }

  void add(std::string_view key, Group::Pages pages);
  void remove(std::string_view key);
  bool contains(std::string_view key);
  void prefetch(std::string_view key);
  void synchronize();
  PagerStats stats();

  /// Blocks until the group has memory. Each call that returns is matched by `release`, and adds a
  /// claim to each page, which the caller takes off.
  Grant acquire(std::string_view key, LeaseMode mode, const StopToken& stop);
  /// `end` is null if nothing can have used the memory.
  void release(Group& group, const std::shared_ptr<Operation>& end) noexcept;

 private:
  using Lock = std::unique_lock<DeferringMutex>;
  using State = Group::State;

  Lock lock();
  void retire(Group& group) noexcept;

  void move_to(Group& group, State state) noexcept;
  void admit(Group& group, State state) noexcept;
  void evict(Group& group) noexcept;
  void pin(Group& group) noexcept;
  void unpin(Group& group) noexcept;

  [[nodiscard]] std::size_t distance(const Group& group) const noexcept;
  [[nodiscard]] Group* choose_victim(FunctionRef<bool(const Group&)> eligible) const noexcept;
  /// Evicts the eligible group needed last. False if there is none, or it is needed in under
  /// `nearest` uses.
  bool evict_one(FunctionRef<bool(const Group&)> eligible, std::size_t nearest = 0) noexcept;

  void await_room(Lock& held, Group& group, const StopToken& stop);
  void make_room(bool wait_for_best_victim) noexcept;
  std::size_t claimed_by_dropped_leases() noexcept;
  [[nodiscard]] bool waits_for_calling_task() const;
  bool try_fetch(Group& group, bool urgent, bool is_stuck = false);
  [[nodiscard]] bool expects_memory_back() noexcept;
  static Grant grant(Group& group, LeaseMode mode);

  void advance() noexcept;
  void continue_saves() noexcept;
  void plan_ahead() noexcept;
  bool try_admit(Group& group, std::size_t its_distance) noexcept;
  void fetch_ahead();

  OpenDevice& device_;
  const std::shared_ptr<Ledger> ledger_;
  const std::size_t budget_;

  DeferringMutex mutex_;  // Guards everything below. Work in flight never takes it.
  PagerStats stats_;
  Backing backing_;
  CyclePredictor predictor_;
  GroupTable groups_;

  Group::List idle_;      // From the least recently used on.
  Group::List expected_;  // From the first prefetched on.
  Group::List saving_;
  std::size_t admitted_bytes_ = 0;
  std::vector<std::shared_ptr<Page>> draining_;  // Evicted while they had claims.

  std::deque<std::weak_ptr<Group>> prefetch_requests_;  // Asked for, and not yet admitted.
  std::deque<std::weak_ptr<Group>> unfetched_;          // Expected, and waiting for the ledger.
  std::size_t waiting_ = 0;                             // Calls of `acquire`, which come first.
  bool backed_off_ = false;  // From prefetching, after a failure and until the user's next call.
  Failure save_failure_;     // The latest.
};

}  // namespace ferry::detail
