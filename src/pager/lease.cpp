#include "pager/lease.hpp"

#include <algorithm>
#include <functional>
#include <thread>
#include <utility>

#include "pager/callback_operation.hpp"
#include "runtime/internal.hpp"
#include "runtime/lease_guard.hpp"
#include "runtime/open_device.hpp"
#include "runtime/storage.hpp"
#include "transfer/operand.hpp"

namespace ferry {
namespace detail {
namespace {

/// Keeps a group's memory alive while a lease is held, and then until the work that was submitted
/// under the lease has ended.
struct Claim {
  explicit Claim(std::shared_ptr<Ledger> its_ledger) noexcept : ledger(std::move(its_ledger)) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (!group) return;
    memory.clear();
    for (const auto& [name, page] : group->pages) --page->claims;
    ledger->note_change();
  }

  std::shared_ptr<Ledger> ledger;
  std::shared_ptr<const Group> group;
  std::vector<std::shared_ptr<Storage>> memory;
};

/// Adds to the ledger the time from when a stream finishes its `earlier` work until its data has
/// been fetched.
void measure_stall(const std::shared_ptr<Ledger>& ledger, const std::shared_ptr<Operation>& earlier,
                   std::vector<std::shared_ptr<Operation>> arrivals) {
  const auto idle_since = std::make_shared<std::optional<Clock::time_point>>();
  auto turn = after({&earlier, 1}, [ledger, idle_since, arrivals] {
    if (std::ranges::all_of(arrivals, std::mem_fn(&Operation::is_complete))) return;
    *idle_since = Clock::now();
    ++ledger->stream_stalls;
  });
  arrivals.push_back(std::move(turn));
  after(arrivals, [ledger, idle_since] {
    if (*idle_since) ledger->stream_stall_time += (Clock::now() - **idle_since).count();
  });
}

}  // namespace

struct LeaseState {
  LeaseState(std::shared_ptr<Residency> its_residency, Stream its_stream) noexcept
      : residency(std::move(its_residency)), stream(std::move(its_stream)) {}
  LeaseState(const LeaseState&) = delete;
  LeaseState& operator=(const LeaseState&) = delete;

  ~LeaseState() {
    if (!group) return;
    guard->end(end);
    if (residency->ledger()->fork_stamp.inherited()) return;
    Timeline* timeline = nullptr;
    const Failure refused = attempt([&] {
      timeline = &Internal::timeline(stream);
      timeline->accept(end);
    });
    if (refused) {
      // There was no memory to put `end` on the stream, so this thread waits for the stream
      // instead.
      attempt([&] { timeline->record()->wait(); });
      end->release(refused);
    } else {
      attempt([&] { timeline->start(end); });
    }
    residency->release(*group, taker, refused ? nullptr : end);
  }

  std::shared_ptr<Residency> residency;
  Stream stream;
  const std::thread::id taker = std::this_thread::get_id();
  std::shared_ptr<LeaseGuard> guard;
  std::shared_ptr<CallbackOperation> end;  // Holds the claim.
  std::shared_ptr<Group> group;
  std::vector<std::shared_ptr<Operation>> arrivals;
  NamedViews views;
};

namespace {

/// A lease with everything that its destructor needs. This is allocated before the group is
/// granted, so that the group is released whatever is thrown afterwards.
struct UnfinishedLease {
  UnfinishedLease(const std::shared_ptr<Residency>& residency, const Stream& stream)
      : state(std::make_unique<LeaseState>(residency, stream)),
        claim(std::make_shared<Claim>(residency->ledger())) {
    state->guard = std::make_shared<LeaseGuard>(claim);
    state->end = std::make_shared<CallbackOperation>(Internal::timeline(stream), [held = claim] {});
  }

  void take(Residency::Grant& grant) const noexcept {
    claim->group = state->group = std::move(grant.group);
    claim->memory = std::move(grant.memory);
    state->arrivals = std::move(grant.arrivals);
  }

  void make_views(LeaseMode mode) const {
    for (const auto& [name, page] : state->group->pages) {
      const auto lent = Storage::lend(*claim->memory[state->views.size()], state->guard);
      if (!page->is_block() || mode == LeaseMode::ReadOnly) lent->freeze();
      state->views.emplace_back(name, view_of(lent, page->dtype, page->shape));
    }
  }

  std::unique_ptr<LeaseState> state;
  std::shared_ptr<Claim> claim;
};

/// Orders a stream after `arrivals`, the fetches of its leases, and after the `earlier` users of
/// their memory. The stream inherits a failure of the fetches only.
void order_stream(Timeline& timeline, const std::shared_ptr<Ledger>& ledger,
                  std::vector<std::shared_ptr<Operation>> arrivals,
                  std::span<const std::shared_ptr<Operation>> earlier) {
  arrivals.erase(std::unique(arrivals.begin(), arrivals.end()), arrivals.end());
  std::vector<std::shared_ptr<Operation>> awaited = arrivals;
  if (!earlier.empty()) awaited.push_back(after(earlier));
  if (awaited.empty()) return;
  const std::shared_ptr<Operation> last = timeline.wait_for(awaited);
  if (!arrivals.empty()) measure_stall(ledger, last, std::move(arrivals));
}

const LeaseState& held(const std::unique_ptr<LeaseState>& state) {
  if (!state) fail(ErrorCode::InvalidState, "Lease: used after it was released or moved from");
  return *state;
}

}  // namespace

std::vector<Lease> acquire(const std::shared_ptr<Residency>& residency,
                           const LeaseRequest& request) {
  Timeline& timeline = Internal::timeline(request.stream);
  if (&timeline.device() != &residency->device()) {
    fail(ErrorCode::DeviceMismatch, request.call, ": the stream is on ", request.stream.device(),
         " but the pager is on ", residency->device().device());
  }
  SmallVector<UnfinishedLease, 1> unfinished;
  while (unfinished.size() < request.keys.size()) unfinished.push_back({residency, request.stream});

  Residency::Grants grants = residency->acquire(request);
  for (std::size_t i = 0; i < grants.size(); ++i) unfinished[i].take(grants[i]);

  std::vector<Lease> leases;
  std::vector<std::shared_ptr<Operation>> arrivals;
  std::vector<std::shared_ptr<Operation>> earlier;
  leases.reserve(grants.size());
  for (std::size_t i = 0; i < grants.size(); ++i) {
    unfinished[i].make_views(request.mode);
    const LeaseState& state = *unfinished[i].state;
    arrivals.insert(arrivals.end(), state.arrivals.begin(), state.arrivals.end());
    for (auto& user : grants[i].earlier) {
      if (!user->shares_stream_with(*state.end)) earlier.push_back(std::move(user));
    }
    leases.push_back(Internal::make<Lease>(std::move(unfinished[i].state)));
  }
  order_stream(timeline, residency->ledger(), std::move(arrivals), earlier);
  return leases;
}

}  // namespace detail

using namespace detail;

Lease::Lease(std::unique_ptr<LeaseState> state) noexcept : state_(std::move(state)) {}
Lease::Lease(Lease&& other) noexcept = default;
Lease& Lease::operator=(Lease&& other) noexcept = default;
Lease::~Lease() = default;

const NamedViews& Lease::views() const { return held(state_).views; }

BufferView Lease::at(std::string_view name) const {
  const auto& index_of = held(state_).group->index_of;
  if (const auto found = index_of.find(name); found != index_of.end()) {
    return state_->views[found->second].second;
  }
  fail(ErrorCode::InvalidArgument, "Lease::at: group ", quote(state_->group->key),
       " has no tensor ", quote(name));
}

BufferView Lease::view() const {
  if (views().size() == 1) return views().front().second;
  fail(ErrorCode::InvalidArgument, "Lease::view: group ", quote(state_->group->key), " has ",
       views().size(), " tensors; name one with at()");
}

Event Lease::ready() const {
  const LeaseState& state = held(state_);
  return Internal::make<Event>(Operation::join(&state.residency->device(), state.arrivals));
}

void Lease::release() noexcept { state_.reset(); }

std::string to_string(const Lease& lease) {
  try {
    return concat("Lease(", lease.views().size(), " tensors, ", lease.ready().status(), ')');
  } catch (const Error&) {
    return "Lease(released)";
  }
}

}  // namespace ferry
