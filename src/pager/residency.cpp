#include "pager/residency.hpp"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "base/checked.hpp"
#include "base/stop.hpp"
#include "base/system.hpp"
#include "runtime/host_access.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/wait_graph.hpp"

namespace ferry::detail {
namespace {

/// How long `acquire` waits for the best victim's memory while nothing finishes. After that it
/// evicts any group that is not in use.
constexpr std::chrono::milliseconds stall_timeout{100};
/// If nothing changes for this long, `acquire` grows the arena instead of waiting for a gap.
constexpr std::chrono::seconds longest_wait_for_gap{2};
/// How long freed room is reserved for an earlier waiting call. The time is limited because that
/// call's stream may be stuck.
constexpr std::chrono::seconds longest_reservation{1};

constexpr std::size_t farthest_prefetch = 64;

bool is_free(const Group& group) {
  return std::ranges::all_of(group.pages, [](const auto& named) {
    return !named.second->is_in_use() || named.second->admitted_groups > 1;
  });
}

std::size_t unallocated_bytes(const GroupSet& set) {
  return set.bytes_where([](const Page& page) { return !page.memory; });
}

/// The bytes that a lease on a group or a set would add to the leased total.
std::size_t unleased_bytes(const auto& groups) {
  return groups.bytes_where([](const Page& page) { return page.leases == 0; });
}

bool is_allocated(const Group& group) {
  return std::ranges::all_of(group.pages, [](const auto& named) { return !!named.second->memory; });
}

bool has_failed_to_arrive(const Group& group) {
  return std::ranges::any_of(group.pages, [](const auto& named) {
    return named.second->memory && named.second->has_failed_to_arrive();
  });
}

Residency::Grant grant(Group& group, LeaseMode mode) {
  Residency::Grant granted{group.shared_from_this()};
  for (const auto& [name, page] : group.pages) {
    granted.memory.push_back(page->memory);
    const std::shared_ptr<Operation>& arrival = page->arrival;
    if (arrival && (!arrival->is_complete() || arrival->failure()) &&
        std::ranges::count(granted.arrivals, arrival) == 0) {
      granted.arrivals.push_back(arrival);
    }
    std::erase_if(page->lease_ends, std::mem_fn(&Operation::is_complete));
    page->lease_ends.reserve(page->lease_ends.size() + page->leases);
    if (!page->is_block()) continue;
    granted.earlier = page->lease_ends;
    if (mode == LeaseMode::ReadOnly) continue;
    if (page->write_back) granted.earlier.push_back(page->write_back);
    page->dirty = true;
    ++page->version;
  }
  return granted;
}

std::size_t default_budget(OpenDevice& device) {
  const std::size_t sharers = &device == &host_device() ? local_ranks() : 1;
  return device.pool(MemoryLocation::Device).usable_bytes() / 2 / sharers;
}

}  // namespace

Residency::Residency(OpenDevice& device, const PagerOptions& options)
    : device_(device),
      ledger_(std::make_shared<Ledger>(
          options.device_budget ? *options.device_budget : default_budget(device),
          options.host_budget,
          [this] {
            const Lock held(mutex_);
            advance();
          })),
      budget_(ledger_->device.budget),
      backing_(device, ledger_, options.spill_directory, stats_, mutex_),
      policy_(ResidencyPolicy::make(options.policy, budget_)),
      lease_queue_(*ledger_, options.lease_timeout) {}

Residency::~Residency() { ledger_->end_calls(); }

// Adding and removing groups.

Residency::Lock Residency::lock() {
  if (ledger_->fork_stamp.inherited()) {
    fail(ErrorCode::InvalidState, "the pager was made before fork(), so the child cannot use it");
  }
  return Lock(mutex_);
}

void Residency::add(std::string_view key, Group::Pages pages) {
  const Lock held = lock();
  lists_.reserve(groups_.size() + 1);
  for (const auto& [name, page] : groups_.add(key, std::move(pages), budget_).pages) {
    if (page->groups == 1) backing_.add(*page);
  }
}

void Residency::remove(std::string_view key) {
  const Lock held = lock();
  const std::shared_ptr<Group> group = groups_.find("Pager::remove", key);
  groups_.erase(*group);
  policy_->forget(*group);
  group->removed = true;
  if (group->leases == 0) retire(*group);
  advance();
}

void Residency::retire(Group& group) noexcept {
  for (const auto& [name, page] : group.pages) page->dirty = false;
  if (group.is_admitted()) evict(group);
  lists_.move(group, State::Away);
  for (const auto& [name, page] : group.pages) {
    if (!groups_.let_go(*page)) continue;
    page->memory.reset();
    backing_.forget(*page);
  }
}

bool Residency::contains(std::string_view key) {
  const Lock held = lock();
  return groups_.contains(key);
}

PagerStats Residency::stats() {
  const Lock held = lock();
  PagerStats stats = stats_;
  stats.stream_stalls = ledger_->stream_stalls;
  stats.stream_stall_time = Clock::duration(ledger_->stream_stall_time);
  stats.stall_time = stats.room_wait_time + stats.stream_stall_time;
  stats.device_budget = budget_;
  stats.device_bytes = ledger_->device.used;
  stats.peak_device_bytes = ledger_->device.peak;
  stats.host_budget = ledger_->host.budget;
  stats.host_bytes = ledger_->host.used;
  stats.peak_host_bytes = ledger_->host.peak;
  stats.in_flight_bytes = ledger_->transfer_bytes;
  stats.staging_bytes = device_.staging_bytes();
  return stats;
}

// Changes of a group's state.

void Residency::admit(Group& group, State state) noexcept {
  for (const auto& [name, page] : group.pages) {
    if (!group.is_admitted() && page->admitted_groups++ == 0) {
      admitted_bytes_ += page->nbytes;
      if (!page->memory) page->memory = std::exchange(page->evicted, {}).lock();
    }
    if (page->memory && page->has_failed_to_arrive() && page->leases == 0) {
      page->memory.reset();  // This makes the next fetch try again.
      page->dirty = false;
    }
  }
  lists_.move(group, state);
}

void Residency::evict(Group& group) noexcept {
  bool dirty = false;
  for (const auto& [name, page] : group.pages) {
    if (--page->admitted_groups > 0) continue;
    admitted_bytes_ -= page->nbytes;
    if (page->is_in_use()) attempt([this, &claimed = page] { draining_.push_back(claimed); });
    dirty = page->dirty;
    if (!dirty) page->evicted = std::exchange(page->memory, nullptr);
  }
  lists_.move(group, dirty ? State::Saving : State::Away);
}

void Residency::pin(Group& group) noexcept {
  admit(group, State::Leased);
  ++group.leases;
  group.wanted_until = 0;
  for (const auto& [name, page] : group.pages) {
    if (page->leases++ == 0) stats_.leased_bytes += page->nbytes;
  }
}

void Residency::unpin(Group& group) noexcept {
  for (const auto& [name, page] : group.pages) {
    if (--page->leases == 0) stats_.leased_bytes -= page->nbytes;
  }
  if (!lease_queue_.empty()) ledger_->note_change();
  if (--group.leases > 0) return;
  if (group.removed) {
    retire(group);
  } else if (is_allocated(group)) {
    lists_.move(group, State::Idle);
  } else {
    evict(group);
  }
}

// Choosing what to evict.

bool Residency::is_requested(const Group& group) const noexcept {
  return uses_ < group.wanted_until;
}

double Residency::distance(const Group& group) const noexcept {
  return is_requested(group) ? 0 : policy_->distance(group);
}

bool Residency::evict_one(FunctionRef<bool(const Group&)> eligible, double nearest) noexcept {
  Group* victim = nullptr;
  double farthest = -1;
  lists_.visit_candidates([&](Group& group) {
    if (const double steps = distance(group); steps > farthest && eligible(group)) {
      victim = &group;
      farthest = steps;
    }
    return farthest < ResidencyPolicy::never;
  });
  if (victim == nullptr || farthest < nearest) return false;
  evict_for_room(*victim);
  return true;
}

void Residency::evict_for_room(Group& group) noexcept {
  if (is_allocated(group)) ++stats_.evictions;
  group.wanted_until = 0;
  evict(group);
}

/// Evicts until the admitted groups fit the budget. Unless `wait_for_best_victim` is set, groups
/// that no work still uses go first.
void Residency::make_room(bool wait_for_best_victim) noexcept {
  while (!wait_for_best_victim && admitted_bytes_ + draining_bytes() > budget_ &&
         evict_one([](const Group& group) { return is_free(group); })) {
  }
  while (admitted_bytes_ > budget_ && evict_one([](const Group& /*group*/) { return true; })) {
  }
}

/// Evicts groups that no work uses until there is room. This looks at every group, which only a
/// call that would otherwise go on waiting can afford.
void Residency::evict_any_free_groups() noexcept {
  // The loop runs backwards, because evicting a group moves the last one into its place.
  for (std::size_t i = lists_.evictable().size(); i-- > 0;) {
    Group& group = *lists_.evictable()[i];
    if (!is_free(group)) continue;
    if (admitted_bytes_ + draining_bytes() <= budget_) return;
    evict_for_room(group);
  }
}

std::size_t Residency::draining_bytes() noexcept {
  std::ranges::sort(draining_);
  draining_.erase(std::unique(draining_.begin(), draining_.end()), draining_.end());
  std::erase_if(draining_,
                [](auto& page) { return !page->is_in_use() || page->admitted_groups > 0; });
  std::size_t bytes = 0;
  for (const auto& page : draining_) bytes += page->nbytes;
  return bytes;
}

// Acquiring.

Residency::Grants Residency::acquire(const LeaseRequest& request) {
  Lock held = lock();
  if (request.keys.empty()) return {};
  if (request.may_fetch) backing_.set_memory_aside(held);
  GroupSet set = find(request);
  if (!request.may_fetch && !can_lease_at_once(set)) return {};
  if (!lease_queue_.empty() || !fits_beside_leases(set)) await_turn(held, set, request);

  for (const auto& group : set.groups()) policy_->record(*group, group->nbytes, groups_.size());
  uses_ += set.groups().size();
  backed_off_ = false;
  continue_saves();
  for (const auto& group : set.groups()) {
    pin(*group);
    ++(is_allocated(*group) ? stats_.hits : stats_.misses);
  }

  Grants grants;
  const Failure failure = attempt([&] {
    awaiting_room_.push_back({&set, Clock::now()});
    await_room(held, set, request);
    grants = grant_all(set, request.mode);
  });
  std::erase_if(awaiting_room_, [&](const RoomWaiter& waiter) { return waiter.set == &set; });
  if (!awaiting_room_.empty()) ledger_->note_change();
  if (failure) {
    for (const auto& group : set.groups()) unpin(*group);
  }
  advance();
  if (failure) fail_again(*failure, request.call, ": ", set.name(), ": ", failure->what());
  return grants;
}

GroupSet Residency::find(const LeaseRequest& request) const {
  GroupSet::Groups found;
  for (const std::string_view key : request.keys) found.push_back(groups_.find(request.call, key));
  return GroupSet(std::move(found));
}

bool Residency::fits_beside_leases(const GroupSet& set) const noexcept {
  return unleased_bytes(set) <= budget_ - stats_.leased_bytes;
}

bool Residency::can_lease_at_once(const GroupSet& set) const noexcept {
  const auto is_resident = [](const Page* page) {
    return page->admitted_groups > 0 && page->has_arrived();
  };
  return lease_queue_.empty() && fits_beside_leases(set) &&
         std::ranges::all_of(set.pages(), is_resident);
}

/// Waits, with nothing pinned, until it is this thread's turn and the set fits beside the leases
/// that are held. At the timeout it goes ahead out of turn if the set fits, and otherwise throws.
void Residency::await_turn(Lock& held, GroupSet& set, const LeaseRequest& request) {
  const std::size_t bytes = set.bytes_where([](const Page& /*page*/) { return true; });
  if (bytes > budget_) {
    fail(ErrorCode::OutOfMemory, request.call, ": ", set.name(), " takes ", bytes,
         " bytes but the device's budget is ", budget_);
  }
  const Clock::time_point deadline = Clock::now() + lease_queue_.timeout();
  for (const LeaseQueue::Place place(lease_queue_, bytes);;) {
    const Ledger::Epoch seen = ledger_->epoch();
    const Clock::duration left = deadline - Clock::now();
    if (fits_beside_leases(set) && (left.count() <= 0 || place.has_turn())) return;
    if (left.count() <= 0) break;
    const Failure stopped = attempt([&] {
      await_change(held, seen, std::min<Clock::duration>(left, stall_timeout), request.stop);
    });
    if (stopped) fail_again(*stopped, request.call, ": ", set.name(), ": ", stopped->what());
    set = find(request);  // A group may have been removed meanwhile.
  }
  fail(ErrorCode::OutOfMemory, request.call, ": ", set.name(), " needs ", unleased_bytes(set),
       " bytes but leases hold ", stats_.leased_bytes, " of the device's budget of ", budget_,
       "; drop a lease, raise the budget, or wait for other threads with a longer lease_timeout");
}

/// Waits until the pages of `set`, which is pinned, have device memory.
void Residency::await_room(Lock& held, const GroupSet& set, const LeaseRequest& request) {
  const FetchReason needed{FetchReason::Kind::Needed, request.stream.index()};
  const Failure earlier_failure = save_failure_;
  // When the host runs ahead of its stream, the least recently used memory is free first. In a
  // cycle that is needed soonest, so evicting it would miss every time. So in a known cycle the
  // call waits for the group that is needed last.
  bool wait_for_best_victim = policy_->prediction().is_cycle;
  Clock::time_point last_change = Clock::now();
  for (bool stalled = false;;) {
    const Ledger::Epoch seen = ledger_->epoch();
    const bool has_memory = unallocated_bytes(set) == 0;
    make_room(wait_for_best_victim || has_memory);
    if (stalled && !has_memory) evict_any_free_groups();
    continue_saves();
    const bool is_stuck = stalled && Clock::now() - last_change >= longest_wait_for_gap;
    const bool has_turn = has_memory || leaves_room_for_earlier_calls(set);
    if (admitted_bytes_ <= budget_ && has_turn && try_fetch(set, needed, is_stuck)) return;
    if (save_failure_ != earlier_failure) {
      fail_again(*save_failure_, "cannot write a block back to make room, so it stays on the ",
                 "device: ", save_failure_->what());
    }

    if (await_change(held, seen, stall_timeout, request.stop)) {
      last_change = Clock::now();
      continue;
    }
    wait_for_best_victim = false;
    if (std::exchange(stalled, true) && waits_for_calling_task()) {
      if (admitted_bytes_ <= budget_ && try_fetch(set, needed, true)) return;
      fail(ErrorCode::OutOfMemory, "it needs ", unallocated_bytes(set), " bytes but ",
           ledger_->device.used.load(), " of the device's budget of ", budget_,
           " are held by leases, or by work that is ordered after the calling task");
    }
  }
}

/// Releases the lock until the ledger has changed since `seen`, or for at most `longest`. Returns
/// whether it changed. The lock is held again afterwards, even if this throws.
bool Residency::await_change(Lock& held, Ledger::Epoch seen, Clock::duration longest,
                             const StopToken& stop) {
  held.unlock();
  const Clock::time_point start = Clock::now();
  bool changed = false;
  const Failure failure = attempt([&] {
    changed = ledger_->await_change(seen, start + longest);
    check_not_stopped(stop);
  });
  held.lock();
  stats_.room_wait_time += Clock::now() - start;
  throw_if(failure);
  return changed;
}

/// Whether fetching `set` would leave room for the calls that began to wait before it. Without this
/// rule, small fetches could take each bit of room as it is freed, and starve a large one.
bool Residency::leaves_room_for_earlier_calls(const GroupSet& set) const noexcept {
  if (awaiting_room_.front().set == &set) return true;
  const Clock::time_point now = Clock::now();
  std::size_t bytes = unallocated_bytes(set);
  for (const auto& [waiting, since] : awaiting_room_) {
    if (waiting == &set) break;
    if (now - since < longest_reservation) bytes += unallocated_bytes(*waiting);
  }
  if (bytes == unallocated_bytes(set)) return true;
  return ledger_->device.has_room(bytes);
}

/// Whether all the work that could free memory is ordered after the calling task, so that waiting
/// for it would deadlock.
bool Residency::waits_for_calling_task() const {
  const Operation* task = Operation::current();
  if (task == nullptr) return false;
  std::vector<std::shared_ptr<Operation>> users;
  const auto add_users = [&](const Page& page) {
    users.insert(users.end(), page.lease_ends.begin(), page.lease_ends.end());
    if (const auto memory = page.memory ? page.memory : page.evicted.lock()) {
      std::ranges::move(find_pending(*memory, {0, page.nbytes}, true), std::back_inserter(users));
    }
    if (page.write_back) users.push_back(page.write_back);
  };
  for (const auto& page : draining_) add_users(*page);
  for (const Group::List* list : {&lists_.idle(), &lists_.saving()}) {
    for (const Group* group : *list) {
      for (const auto& [name, page] : group->pages) add_users(*page);
    }
  }
  std::erase_if(users, std::mem_fn(&Operation::is_complete));
  return !users.empty() && std::ranges::all_of(users, [task](const auto& user) {
    return attempt([&] { const BlockedTask blocked(*task, *user); }) != nullptr;
  });
}

bool Residency::try_fetch(const GroupSet& set, FetchReason reason, bool is_stuck) {
  if (!ledger_->device.has_room(unallocated_bytes(set))) return false;
  std::vector<Page*> missing;
  for (Page* page : set.pages()) {
    if (!page->memory) missing.push_back(page);
  }
  if (missing.empty()) return true;
  if (reason.kind == FetchReason::Kind::Requested && !backing_.admits_request(missing))
    return false;
  const bool is_needed = reason.kind == FetchReason::Kind::Needed;

  // The budget has room, but the arena's gaps may be too small. More groups are evicted to merge
  // them.
  while (!backing_.fetch(missing, reason, false)) {
    if (backing_.is_growing()) return false;
    if (expects_memory_back()) {
      // The memory that is expected back may be held by work that waits for the caller.
      return is_stuck && !attempt([&] { backing_.fetch(missing, reason, true); });
    }
    const auto holds_memory = [](const Group& other) { return is_allocated(other); };
    if (!evict_one(holds_memory, is_needed ? 0 : distance(*set.groups().front()) + 1)) {
      return is_needed && backing_.fetch(missing, reason, true);  // Only leases are in the way.
    }
    const Failure earlier_failure = save_failure_;
    continue_saves();
    if (save_failure_ != earlier_failure) return false;
  }
  if (!is_needed) ++stats_.prefetches;
  return true;
}

/// Whether an evicted group still has memory, because work uses it or it is being written back.
bool Residency::expects_memory_back() noexcept {
  return !lists_.saving().empty() || draining_bytes() > 0;
}

Residency::Grants Residency::grant_all(const GroupSet& set, LeaseMode mode) {
  Grants grants;
  std::size_t bytes = 0;
  for (const auto& group : set.groups()) {
    grants.push_back(grant(*group, mode));
    bytes += group->nbytes;
  }
  lease_queue_.note_taken(std::this_thread::get_id(), bytes);
  for (const auto& group : set.groups()) {
    for (const auto& [name, page] : group->pages) ++page->claims;
  }
  return grants;
}

void Residency::release(Group& group, std::thread::id taker,
                        const std::shared_ptr<Operation>& end) noexcept {
  const Lock held(mutex_);
  if (end) {
    for (const auto& [name, page] : group.pages) {
      std::erase_if(page->lease_ends, [&](auto& last) { return last->shares_stream_with(*end); });
      page->lease_ends.push_back(end);  // `grant` has reserved the room.
    }
  }
  lease_queue_.note_dropped(taker, group.nbytes);
  unpin(group);
  advance();
}

// Prefetching.

void Residency::prefetch(std::string_view key) {
  Lock held = lock();
  backing_.set_memory_aside(held);
  Group& group = *groups_.find("prefetch", key);
  if (!group.is_admitted()) {
    prefetch_requests_.push_back(group.weak_from_this());
  } else if (group.leases == 0 && has_failed_to_arrive(group)) {
    requested_.push_back(group.weak_from_this());
    admit(group, State::Expected);
  }
  // The request expires if the user goes on acquiring other groups.
  group.wanted_until = uses_ + 2 * (prefetch_requests_.size() + lists_.expected().size()) + 8;
  backed_off_ = false;
  advance();
}

bool Residency::cancel_prefetch(std::string_view key) {
  const Lock held = lock();
  Group& group = *groups_.find("cancel_prefetch", key);
  if (std::exchange(group.wanted_until, 0) == 0) return false;
  const bool is_in_time = !is_allocated(group);
  if (is_in_time && group.state == State::Expected) evict(group);
  advance();
  return is_in_time;
}

void Residency::synchronize() {
  for (Lock held = lock();; held.lock()) {
    const Ledger::Epoch seen = ledger_->epoch();
    const bool were_done = ledger_->transfers == 0;
    advance();
    if (were_done && ledger_->transfers == 0 && ledger_->epoch() == seen) return;
    held.unlock();
    ledger_->await_change(seen, Clock::now() + stall_timeout);
  }
}

/// Does all the saving and prefetching that needs no waiting, and asks the ledger to call back for
/// the rest.
void Residency::advance() noexcept {
  const Ledger::Epoch seen = ledger_->epoch();
  draining_bytes();
  continue_saves();
  if (awaiting_room_.empty() && !backed_off_) {
    plan_ahead();
    continue_saves();
    const Failure failure = attempt([this] {
      fetch_ahead(requested_, FetchReason::Kind::Requested);
      fetch_ahead(predicted_, FetchReason::Kind::Predicted);
    });
    if (failure) backed_off_ = true;
  }
  const bool has_unfetched = !requested_.empty() || !predicted_.empty();
  if (!lists_.saving().empty() || (has_unfetched && awaiting_room_.empty() && !backed_off_)) {
    ledger_->watch(seen);
  }
}

void Residency::continue_saves() noexcept {
  Failure failure = backing_.reap();
  auto progress = Backing::Progress::Saved;
  for (auto next = lists_.saving().begin();
       !failure && progress != Backing::Progress::Congested && next != lists_.saving().end();) {
    Group& group = **next++;
    Page& block = *group.pages.front().second;
    failure = attempt([&] { progress = backing_.save(block); });
    if (failure || progress != Backing::Progress::Saved) continue;
    block.evicted = std::exchange(block.memory, nullptr);
    lists_.move(group, State::Away);
  }
  if (!failure) return;
  // The blocks stay on the device, so the groups that were admitted in their place are evicted.
  save_failure_ = std::move(failure);
  backed_off_ = true;
  while (!lists_.saving().empty()) admit(*lists_.saving().front(), State::Idle);
  while (admitted_bytes_ > budget_ &&
         evict_one([](const Group& group) { return !is_allocated(group); })) {
  }
  ledger_->note_change();
}

void Residency::plan_ahead() noexcept {
  for (; !prefetch_requests_.empty(); prefetch_requests_.pop_front()) {
    const std::shared_ptr<Group> group = prefetch_requests_.front().lock();
    const bool stands = group && !group->removed && is_requested(*group);
    if (stands && !try_admit(*group, requested_)) return;
  }

  // An early fetch takes the room of a group that might have been a hit. So beyond the next group,
  // the pager looks ahead only by a small share of the cycle, or of the leased bytes.
  const ResidencyPolicy::Prediction prediction = policy_->prediction();
  const std::size_t horizon = std::max(stats_.leased_bytes, prediction.cycle_bytes / 16) / 2;
  std::size_t before = 0;
  for (std::size_t step = 0; step < std::min(prediction.uses, farthest_prefetch); ++step) {
    auto* group = static_cast<Group*>(policy_->upcoming(step));
    if (group == nullptr) continue;
    before += unleased_bytes(*group);
    if (before > budget_ - stats_.leased_bytes) return;
    if (!try_admit(*group, predicted_) || before >= horizon) return;
  }
}

/// Admits a group and appends it to `unfetched`, provided that only groups that are needed later
/// must be evicted for it. Returns whether the group is admitted.
bool Residency::try_admit(Group& group, GroupQueue& unfetched) noexcept {
  if (group.is_admitted()) return true;
  if (unleased_bytes(group) > budget_ - stats_.leased_bytes) return false;
  admit(group, State::Expected);
  const auto is_another = [&](const Group& other) { return &other != &group; };
  while (admitted_bytes_ > budget_ && evict_one(is_another, distance(group) + 1)) {
  }
  const bool fits =
      admitted_bytes_ <= budget_ && !attempt([&] { unfetched.push_back(group.weak_from_this()); });
  if (!fits) evict(group);
  return fits;
}

void Residency::fetch_ahead(GroupQueue& unfetched, FetchReason::Kind kind) {
  for (; !unfetched.empty(); unfetched.pop_front()) {
    const std::shared_ptr<Group> group = unfetched.front().lock();
    if (group && group->state == State::Expected && !try_fetch(GroupSet({group}), {kind})) return;
  }
}

}  // namespace ferry::detail
