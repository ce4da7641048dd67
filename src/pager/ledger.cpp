#include "pager/ledger.hpp"

#include <algorithm>
#include <utility>

#include "base/thread_pool.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

struct Charge {
  Charge(std::shared_ptr<Ledger> its_ledger, Ledger::Account& its_account,
         std::shared_ptr<Storage> charged) noexcept
      : ledger(std::move(its_ledger)), account(its_account), storage(std::move(charged)) {
    account.peak = std::max(account.peak, account.used += storage->size());
  }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() {
    const std::size_t size = storage->size();
    storage.reset();  // The memory must be back in its pool before waiters learn of the room.
    account.used -= size;
    ledger->note_change();
  }

  std::shared_ptr<Ledger> ledger;
  Ledger::Account& account;
  std::shared_ptr<Storage> storage;
};

class Call final : public Job {
 public:
  explicit Call(std::function<void()> function) noexcept : function_(std::move(function)) {}

  void run() noexcept override { std::exchange(function_, nullptr)(); }
  void finish() noexcept override { delete this; }

 private:
  std::function<void()> function_;
};

}  // namespace

Ledger::Ledger(std::size_t device_budget, std::size_t host_budget, std::function<void()> on_change)
    : device(device_budget), host(host_budget), on_change_(std::move(on_change)) {
  ThreadPool::blocking().start();
}

std::shared_ptr<Storage> Ledger::charge(Account& account, std::shared_ptr<Storage> storage) {
  const auto owner = std::make_shared<Charge>(shared_from_this(), account, std::move(storage));
  return {owner, owner->storage.get()};
}

void Ledger::note_change() noexcept {
  if (fork_stamp.inherited()) return;
  ++epoch_;
  unpark_all(this);
  call_back();
}

bool Ledger::await_change(Epoch seen, Clock::time_point deadline) const {
  const auto changed = [&] { return epoch_ != seen; };
  return spin_until(changed) || park_until(this, changed, deadline);
}

void Ledger::watch(Epoch seen) noexcept {
  watched_ = true;
  if (epoch_ != seen) call_back();
}

void Ledger::end_calls() noexcept {
  if (fork_stamp.inherited()) return;
  const std::lock_guard held(calling_);
  on_change_ = nullptr;
}

void Ledger::call_back() noexcept {
  if (!watched_.exchange(false)) return;
  // If there is no memory to post the callback, the pager's next call does its work.
  attempt([this] {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `attempt` handles it
    ThreadPool::blocking().post(*new Call([self = shared_from_this()] {
      const std::lock_guard held(self->calling_);
      if (self->on_change_) self->on_change_();
    }));
  });
}

}  // namespace ferry::detail
