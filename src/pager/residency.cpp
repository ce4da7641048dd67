#include "pager/residency.hpp"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "base/checked.hpp"
#include "base/system.hpp"
#include "runtime/host_access.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/wait_graph.hpp"

namespace ferry::detail {
namespace {

/// How long an acquisition waits, with nothing finishing, for the memory that is needed last,
/// before it takes any that is free.
constexpr std::chrono::milliseconds patience{100};
/// With nothing changed for this long, it sets more memory aside instead of waiting for a gap.
constexpr std::chrono::seconds longest_wait_for_gap{2};

/// How many groups are weighed from each end of a list. What will not be used again is at the old
/// end, and what is needed last in a cycle is at the new one.
constexpr std::size_t candidates = 16;

constexpr std::size_t farthest_prefetch = 64;

bool is_free(const Group& group) {
  return std::ranges::all_of(group.pages, [](const auto& named) {
    return named.second->claims == 0 || named.second->admitted_groups > 1;
  });
}

std::size_t unallocated_bytes(const Group& group) {
  return group.bytes_where([](const Page& page) { return !page.memory; });
}

bool is_allocated(const Group& group) {
  return std::ranges::all_of(group.pages, [](const auto& named) { return !!named.second->memory; });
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
      backing_(device, ledger_, options.spill_directory, stats_, mutex_) {}

Residency::~Residency() { ledger_->end_calls(); }

// The groups that there are.

Residency::Lock Residency::lock() {
  if (ledger_->fork_stamp.inherited()) {
    fail(ErrorCode::InvalidState, "the pager was made before fork(), so the child cannot use it");
  }
  return Lock(mutex_);
}

void Residency::add(std::string_view key, Group::Pages pages) {
  const Lock held = lock();
  for (const auto& [name, page] : groups_.add(key, std::move(pages), budget_).pages) {
    if (page->groups == 1) backing_.add(*page);
  }
}

void Residency::remove(std::string_view key) {
  const Lock held = lock();
  const std::shared_ptr<Group> group = groups_.find("Pager::remove", key);
  groups_.erase(*group);
  predictor_.forget(*group);
  group->removed = true;
  if (group->leases == 0) retire(*group);
  advance();
}

void Residency::retire(Group& group) noexcept {
  for (const auto& [name, page] : group.pages) page->dirty = false;
  if (group.is_admitted()) evict(group);
  move_to(group, State::Away);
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
  stats.stall_time = Clock::duration(ledger_->stalled);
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

// A group's states.

void Residency::move_to(Group& group, State state) noexcept {
  const auto list_for = [&](State of) -> Group::List& {
    if (of == State::Idle) return idle_;
    if (of == State::Expected) return expected_;
    return of == State::Saving ? saving_ : group.own_node;
  };
  Group::List& to = list_for(state);
  if (&to != &group.own_node || to.empty()) to.splice(to.end(), list_for(group.state), group.place);
  group.state = state;
}

void Residency::admit(Group& group, State state) noexcept {
  for (const auto& [name, page] : group.pages) {
    if (!group.is_admitted() && page->admitted_groups++ == 0) {
      admitted_bytes_ += page->nbytes;
      if (!page->memory) page->memory = std::exchange(page->evicted, {}).lock();
    }
    if (page->memory && page->has_failed_to_arrive() && page->leases == 0) {
      page->memory.reset();  // So it is tried again.
      page->dirty = false;
    }
  }
  move_to(group, state);
}

void Residency::evict(Group& group) noexcept {
  bool dirty = false;
  for (const auto& [name, page] : group.pages) {
    if (--page->admitted_groups > 0) continue;
    admitted_bytes_ -= page->nbytes;
    if (page->claims > 0) attempt([this, &claimed = page] { draining_.push_back(claimed); });
    dirty = page->dirty;
    if (!dirty) page->evicted = std::exchange(page->memory, nullptr);
  }
  move_to(group, dirty ? State::Saving : State::Away);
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
  if (--group.leases > 0) return;
  move_to(group, State::Idle);
  if (group.removed) {
    retire(group);
  } else if (!is_allocated(group)) {
    evict(group);
  }
}

// What to evict.

std::size_t Residency::distance(const Group& group) const noexcept {
  return predictor_.now() < group.wanted_until ? 0 : predictor_.distance(group);
}

/// The one that is needed last, and of those that are not foreseen, the least recently used.
Group* Residency::choose_victim(FunctionRef<bool(const Group&)> eligible) const noexcept {
  Group* victim = nullptr;
  std::size_t farthest = 0;
  const auto weigh = [&](auto group, const auto& end) {
    for (std::size_t left = candidates; left > 0 && group != end; ++group) {
      if (farthest == CyclePredictor::never) return;
      if (!eligible(**group)) continue;
      --left;
      if (const std::size_t steps = distance(**group); !victim || steps > farthest) {
        victim = *group;
        farthest = steps;
      }
    }
  };
  for (const Group::List* list : {&expected_, &idle_}) {
    weigh(list->begin(), list->end());
    weigh(list->rbegin(), list->rend());
  }
  return victim;
}

bool Residency::evict_one(FunctionRef<bool(const Group&)> eligible, std::size_t nearest) noexcept {
  Group* victim = choose_victim(eligible);
  if (victim == nullptr || distance(*victim) < nearest) return false;
  if (is_allocated(*victim)) ++stats_.evictions;
  evict(*victim);
  return true;
}

// Acquiring.

Residency::Grant Residency::acquire(std::string_view key, LeaseMode mode, const StopToken& stop) {
  Lock held = lock();
  backing_.set_memory_aside(held);
  const std::shared_ptr<Group> group = groups_.find("acquire", key);
  const std::size_t more = group->bytes_where([](const Page& page) { return page.leases == 0; });
  if (more > budget_ - stats_.leased_bytes) {
    fail(ErrorCode::OutOfMemory, "acquire: group ", quote(key), " needs ", more,
         " bytes but leases hold ", stats_.leased_bytes, " of the device's budget of ", budget_,
         "; drop a lease or raise the budget");
  }
  predictor_.record(*group, group->nbytes, groups_.size());
  backed_off_ = false;
  continue_saves();
  pin(*group);
  ++(is_allocated(*group) ? stats_.hits : stats_.misses);

  Grant granted;
  ++waiting_;
  const Failure failure = attempt([&] {
    await_room(held, *group, stop);
    granted = grant(*group, mode);
  });
  if (!held) held.lock();
  --waiting_;
  if (failure) unpin(*group);
  advance();
  if (failure) fail_again(*failure, "acquire: group ", quote(key), ": ", failure->what());
  return granted;
}

void Residency::await_room(Lock& held, Group& group, const StopToken& stop) {
  const Failure earlier_failure = save_failure_;
  // A host that runs ahead of its stream finds the oldest memory free first, and taking that would
  // miss every time. So on a known cycle it waits for what is needed last.
  bool wait_for_best_victim = predictor_.period() > 0;
  Clock::time_point last_change = Clock::now();
  for (bool stalled = false;;) {
    const Ledger::Epoch seen = ledger_->epoch();
    make_room(wait_for_best_victim || is_allocated(group));
    continue_saves();
    const bool is_stuck = stalled && Clock::now() - last_change >= longest_wait_for_gap;
    if (admitted_bytes_ <= budget_ && try_fetch(group, true, is_stuck)) return;
    if (save_failure_ != earlier_failure) {
      fail_again(*save_failure_, "cannot write a block back to make room, so it stays on the ",
                 "device: ", save_failure_->what());
    }

    held.unlock();
    const Clock::time_point start = Clock::now();
    const bool changed = ledger_->await_change(seen, start + patience);
    ledger_->stalled += (Clock::now() - start).count();
    if (stop.stop_requested()) fail(ErrorCode::Cancelled, "cancelled by its stop token");
    held.lock();
    if (changed) {
      last_change = Clock::now();
      continue;
    }
    wait_for_best_victim = false;
    if (std::exchange(stalled, true) && waits_for_calling_task()) {
      if (admitted_bytes_ <= budget_ && try_fetch(group, true, true)) return;
      fail(ErrorCode::OutOfMemory, "it needs ", unallocated_bytes(group), " bytes but ",
           ledger_->device.used.load(), " of the device's budget of ", budget_,
           " are held by leases, or by work that is ordered after the calling task");
    }
  }
}

/// Evicts until the admitted groups fit the budget. Unless it may `wait_for_best_victim`, it
/// prefers groups that no work still uses.
void Residency::make_room(bool wait_for_best_victim) noexcept {
  while (!wait_for_best_victim && admitted_bytes_ + claimed_by_dropped_leases() > budget_ &&
         evict_one([](const Group& group) { return is_free(group); })) {
  }
  while (admitted_bytes_ > budget_ && evict_one([](const Group& /*group*/) { return true; })) {
  }
}

std::size_t Residency::claimed_by_dropped_leases() noexcept {
  std::ranges::sort(draining_);
  draining_.erase(std::unique(draining_.begin(), draining_.end()), draining_.end());
  std::erase_if(draining_,
                [](auto& page) { return page->claims == 0 || page->admitted_groups > 0; });
  std::size_t bytes = 0;
  for (const auto& page : draining_) bytes += page->nbytes;
  return bytes;
}

/// Whether all the work that could give memory back is held up by the task that is waiting for it.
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
  for (const Group::List* list : {&idle_, &saving_}) {
    for (const Group* group : *list) {
      for (const auto& [name, page] : group->pages) add_users(*page);
    }
  }
  std::erase_if(users, std::mem_fn(&Operation::is_complete));
  return !users.empty() && std::ranges::all_of(users, [task](const auto& user) {
    return attempt([&] { const BlockedTask blocked(*task, *user); }) != nullptr;
  });
}

bool Residency::try_fetch(Group& group, bool urgent, bool is_stuck) {
  if (!ledger_->device.has_room(unallocated_bytes(group))) return false;
  std::vector<Page*> missing;
  for (const auto& [name, page] : group.pages) {
    if (!page->memory) missing.push_back(page.get());
  }
  if (missing.empty()) return true;

  // The budget has room, but it may lie in gaps that are too small. More is evicted to join them.
  while (!backing_.fetch(missing, urgent, false)) {
    if (backing_.is_growing()) return false;
    if (expects_memory_back()) {
      // What it waits for may itself be waiting for the caller.
      return is_stuck && !attempt([&] { backing_.fetch(missing, urgent, true); });
    }
    const auto holds_memory = [](const Group& other) { return is_allocated(other); };
    if (!evict_one(holds_memory, urgent ? 0 : distance(group) + 1)) {
      return urgent && backing_.fetch(missing, urgent, true);  // Only leases are in the way.
    }
    const Failure earlier_failure = save_failure_;
    continue_saves();
    if (save_failure_ != earlier_failure) return false;
  }
  if (!urgent) ++stats_.prefetches;
  return true;
}

/// Whether an evicted group still has memory, because work uses it or it is being written back.
bool Residency::expects_memory_back() noexcept {
  return !saving_.empty() || claimed_by_dropped_leases() > 0;
}

Residency::Grant Residency::grant(Group& group, LeaseMode mode) {
  Grant granted{group.shared_from_this()};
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
  for (const auto& [name, page] : group.pages) ++page->claims;
  return granted;
}

void Residency::release(Group& group, const std::shared_ptr<Operation>& end) noexcept {
  const Lock held(mutex_);
  if (end) {
    for (const auto& [name, page] : group.pages) {
      std::erase_if(page->lease_ends, [&](auto& last) { return last->shares_stream_with(*end); });
      page->lease_ends.push_back(end);  // `grant` has reserved the room.
    }
  }
  unpin(group);
  advance();
}

// Working ahead.

void Residency::prefetch(std::string_view key) {
  Lock held = lock();
  backing_.set_memory_aside(held);
  Group& group = *groups_.find("prefetch", key);
  if (!group.is_admitted()) prefetch_requests_.push_back(group.weak_from_this());
  // It lapses if the user goes on without it.
  group.wanted_until = predictor_.now() + 2 * (prefetch_requests_.size() + expected_.size()) + 8;
  backed_off_ = false;
  advance();
}

void Residency::synchronize() {
  for (Lock held = lock();; held.lock()) {
    const Ledger::Epoch seen = ledger_->epoch();
    const bool were_done = ledger_->transfers == 0;
    advance();
    if (were_done && ledger_->transfers == 0 && ledger_->epoch() == seen) return;
    held.unlock();
    ledger_->await_change(seen, Clock::now() + patience);
  }
}

/// Does all that can be done without waiting, and sees to being called again for the rest.
void Residency::advance() noexcept {
  const Ledger::Epoch seen = ledger_->epoch();
  claimed_by_dropped_leases();
  continue_saves();
  if (waiting_ == 0 && !backed_off_) {
    plan_ahead();
    continue_saves();
    if (attempt([this] { fetch_ahead(); })) backed_off_ = true;
  }
  if (!saving_.empty() || (!backed_off_ && waiting_ == 0 && !unfetched_.empty())) {
    ledger_->watch(seen);
  }
}

void Residency::continue_saves() noexcept {
  Failure failure = backing_.reap();
  auto progress = Backing::Progress::Saved;
  for (auto next = saving_.begin();
       !failure && progress != Backing::Progress::Congested && next != saving_.end();) {
    Group& group = **next++;
    Page& block = *group.pages.front().second;
    failure = attempt([&] { progress = backing_.save(block); });
    if (failure || progress != Backing::Progress::Saved) continue;
    block.evicted = std::exchange(block.memory, nullptr);
    move_to(group, State::Away);
  }
  if (!failure) return;
  // The blocks stay, so what was to have their room does not come.
  save_failure_ = std::move(failure);
  backed_off_ = true;
  while (!saving_.empty()) admit(*saving_.front(), State::Idle);
  while (admitted_bytes_ > budget_ &&
         evict_one([](const Group& group) { return !is_allocated(group); })) {
  }
  ledger_->note_change();
}

void Residency::plan_ahead() noexcept {
  for (; !prefetch_requests_.empty(); prefetch_requests_.pop_front()) {
    const std::shared_ptr<Group> group = prefetch_requests_.front().lock();
    const bool stands = group && !group->removed && predictor_.now() < group->wanted_until;
    if (stands && !try_admit(*group, 0)) return;
  }

  // What is fetched early takes the room of something that would have been a hit. So it looks past
  // the next group only by a small share of the cycle, or of the group that is being worked on.
  const std::size_t horizon = std::max(stats_.leased_bytes, predictor_.period_bytes() / 16) / 2;
  std::size_t before = 0;
  for (std::size_t step = 0; step < std::min(predictor_.period(), farthest_prefetch); ++step) {
    auto* group = static_cast<Group*>(predictor_.ahead(step));
    if (group == nullptr) continue;
    before += group->bytes_where([](const Page& page) { return page.leases == 0; });
    if (before > budget_ - stats_.leased_bytes || !try_admit(*group, step) || before >= horizon) {
      return;
    }
  }
}

/// Admits a group, if that evicts only what is needed later.
bool Residency::try_admit(Group& group, std::size_t its_distance) noexcept {
  if (group.is_admitted()) return true;
  const std::size_t more = group.bytes_where([](const Page& page) { return page.leases == 0; });
  if (more > budget_ - stats_.leased_bytes) return false;
  admit(group, State::Expected);
  const auto is_another = [&](const Group& other) { return &other != &group; };
  while (admitted_bytes_ > budget_ && evict_one(is_another, its_distance + 1)) {
  }
  const bool fits =
      admitted_bytes_ <= budget_ && !attempt([&] { unfetched_.push_back(group.weak_from_this()); });
  if (!fits) evict(group);
  return fits;
}

void Residency::fetch_ahead() {
  for (; !unfetched_.empty(); unfetched_.pop_front()) {
    const std::shared_ptr<Group> group = unfetched_.front().lock();
    if (group && group->state == State::Expected && !try_fetch(*group, false)) return;
  }
}

}  // namespace ferry::detail
