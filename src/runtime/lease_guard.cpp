#include "runtime/lease_guard.hpp"

#include <algorithm>
#include <utility>

#include "runtime/operation.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::InvalidState, "the view's lease has been dropped; acquire its group again");
}

}  // namespace

void LeaseGuard::end(std::shared_ptr<const Operation> last) noexcept {
  last_ = std::move(last);
  ended_.store(true, std::memory_order_release);
}

void LeaseGuard::check() const {
  if (!ended_.load(std::memory_order_acquire)) return;
  const Operation* work = Operation::current();
  if (work == nullptr) refuse();
  if (work->shares_stream_with(*last_) && !last_->is_issued()) return;
  const auto is_lent = [this](const Access& access) {
    return access.storage->lease_guard() == this;
  };
  if (std::ranges::none_of(work->accesses(), is_lent)) refuse();
}

std::shared_ptr<Storage> LeaseGuard::retain(std::shared_ptr<Storage> lent) const {
  std::shared_ptr<const void> claim = claim_.lock();
  check();
  if (!claim) refuse();
  Storage* const storage = lent.get();
  using Owners = std::pair<std::shared_ptr<const void>, std::shared_ptr<Storage>>;
  return {std::make_shared<Owners>(std::move(claim), std::move(lent)), storage};
}

}  // namespace ferry::detail
