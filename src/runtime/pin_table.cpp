#include "runtime/pin_table.hpp"

#include <mutex>

#include "base/error.hpp"

namespace ferry::detail {
namespace {

Range addresses(std::span<const std::byte> bytes) noexcept {
  const auto begin = reinterpret_cast<std::uintptr_t>(bytes.data());
  return {begin, begin + bytes.size()};
}

}  // namespace

Pin::Pin(PinTable& table, std::span<std::byte> bytes, bool read_only,
         std::shared_ptr<const void> owner)
    : table_(table),
      bytes_(bytes),
      read_only_(read_only),
      owner_(std::move(owner)),
      allocation_(bytes.empty() ? std::nullopt : table.backend_.pin(bytes, read_only)) {}

Pin::Pin(PinTable& table, std::span<std::byte> bytes, backend::Allocation pinned) noexcept
    : table_(table), bytes_(bytes), is_foreign_(true), allocation_(std::move(pinned)) {}

Pin::~Pin() {
  if (!allocation_ || is_foreign_ || table_.fork_stamp_.inherited()) return;
  table_.backend_.unpin(*allocation_);
  const std::lock_guard lock(table_.lock_);
  table_.pins_.erase_if(addresses(bytes_), [](const auto& pin) { return pin.expired(); });
}

backend::Region Pin::region(const std::byte* host) const noexcept {
  return {&table_.backend_, &*allocation_, static_cast<std::size_t>(host - bytes_.data())};
}

std::shared_ptr<const Pin> PinTable::pin(std::span<std::byte> bytes, bool read_only,
                                         std::shared_ptr<const void> owner) {
  if (auto covering = find_own(bytes, !read_only)) return covering;
  auto pin = std::make_shared<const Pin>(*this, bytes, read_only, std::move(owner));
  if (pin->is_pinned()) {
    const std::lock_guard lock(lock_);
    pins_.assign(addresses(bytes), pin);
  }
  return pin;
}

std::shared_ptr<const Pin> PinTable::find(std::span<std::byte> bytes, bool to_write) {
  if (auto own = find_own(bytes, to_write)) return own;
  std::optional<backend::Allocation> pinned;
  // An error from the driver is ignored here. The bytes are then staged, and staging reports the
  // error.
  attempt([&] { pinned = backend_.find_pinned(bytes, to_write); });
  return pinned ? std::make_shared<const Pin>(*this, bytes, std::move(*pinned)) : nullptr;
}

std::shared_ptr<const Pin> PinTable::find_own(std::span<const std::byte> bytes, bool to_write) {
  if (bytes.empty()) return nullptr;
  const Range wanted = addresses(bytes);
  // Declared before the lock, because a pin's destructor locks too.
  std::shared_ptr<const Pin> pin;
  const std::lock_guard lock(lock_);
  pins_.for_each({wanted.begin, wanted.begin + 1}, [&](Range range, const auto& candidate) {
    if (range.contains(wanted)) pin = candidate.lock();
  });
  return pin && !(to_write && pin->read_only_) ? pin : nullptr;
}

}  // namespace ferry::detail
