#include "backends/cuda/registrations.hpp"

#include <utility>

#include "backends/cuda/addresses.hpp"
#include "backends/cuda/pointers.hpp"
#include "base/checked.hpp"
#include "base/system.hpp"

namespace ferry::cuda {
namespace {

using detail::Range;

Range addresses_of(std::span<const std::byte> bytes) noexcept {
  return {address_of(bytes.data()), address_of(bytes.data()) + bytes.size()};
}

Range pages_of(std::span<const std::byte> bytes) noexcept {
  const std::size_t page = detail::page_size();
  const auto [begin, end] = addresses_of(bytes);
  return {begin / page * page, detail::round_up(end, page)};
}

}  // namespace

std::optional<backend::Allocation> Registrations::pin(const Context& context,
                                                      std::span<std::byte> bytes, bool read_only) {
  const Context::Scope scope(context);
  if (!acquire(context, bytes, read_only)) return std::nullopt;
  try {
    return describe_pinned(context, bytes);
  } catch (...) {
    unpin(context, bytes.data());
    throw;
  }
}

void Registrations::unpin(const Context& context, const std::byte* bytes) noexcept {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Entry> entry = first_in(pages_of({bytes, 1}));
  if (--entry->users > 0) return;
  if (const Hold hold = std::exchange(entry->hold, Hold::None);
      hold == Hold::Writable || hold == Hold::ReadOnly) {
    lock.unlock();
    context.clean_up([&] { context.api().host_unregister.succeeds(entry->bytes.data()); });
    lock.lock();
  }
  entries_.erase_if(pages_of(entry->bytes), [](const auto& /*entry*/) { return true; });
  ++removals_;
}

std::optional<backend::Allocation> Registrations::find_foreign(const Context& context,
                                                               std::span<std::byte> bytes,
                                                               bool to_write) {
  std::unique_lock lock(mutex_);
  const std::uint64_t removals = removals_;
  lock.unlock();
  const Context::Scope scope(context);
  std::optional<backend::Allocation> pinned = describe_if_pinned(context, bytes, to_write);
  lock.lock();
  const std::shared_ptr<Entry> own = first_in(pages_of(bytes));
  const bool may_be_own = removals != removals_ || (own && !own->is_borrowed());
  return may_be_own ? std::nullopt : pinned;
}

bool Registrations::acquire(const Context& context, std::span<std::byte> bytes, bool read_only) {
  std::unique_lock lock(mutex_);
  if (const std::shared_ptr<Entry> other = first_in(pages_of(bytes))) {
    const bool serves = other->hold != Hold::None && (read_only || other->is_writable()) &&
                        addresses_of(other->bytes).contains(addresses_of(bytes));
    if (serves) ++other->users;
    return serves;
  }
  const auto entry = std::make_shared<Entry>(Entry{bytes});
  entries_.assign(pages_of(bytes), entry);
  lock.unlock();

  Hold hold = Hold::None;
  const detail::Failure failure =
      detail::attempt([&] { hold = register_with_driver(context, bytes, read_only); });
  if (hold == Hold::None) {
    unpin(context, bytes.data());
    detail::throw_if(failure);
    return false;
  }
  lock.lock();
  entry->hold = hold;
  return true;
}

/// Registers exactly the bytes, and not their whole pages. The rest of a page may belong to other
/// code, and the driver refuses to copy a range that is only partly registered.
Registrations::Hold Registrations::register_with_driver(const Context& context,
                                                        std::span<std::byte> bytes,
                                                        bool read_only) {
  if (is_pinned(context, bytes)) {
    if (!is_pinned_read_only(context, bytes)) return Hold::Borrowed;
    return read_only ? Hold::BorrowedReadOnly : Hold::None;
  }
  if (!context.properties().registers_host_memory) return Hold::None;

  const auto registers = [&](unsigned extra_flags) {
    const auto& call = context.api().host_register;
    const unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | extra_flags;
    const CUresult result = call.result(bytes.data(), bytes.size(), flags);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      detail::fail(ErrorCode::OutOfMemory, "pin: the driver refused to pin ", bytes.size(),
                   " bytes: ", describe(result));
    }
    return result == CUDA_SUCCESS;
  };
  // Writable is tried first, because memory that is const to us may be the destination of its
  // owner's downloads.
  if (registers(0)) return Hold::Writable;
  const bool may_be_mapped_read_only = read_only && context.properties().registers_read_only;
  return may_be_mapped_read_only && registers(CU_MEMHOSTREGISTER_READ_ONLY) ? Hold::ReadOnly
                                                                            : Hold::None;
}

std::shared_ptr<Registrations::Entry> Registrations::first_in(Range pages) const {
  std::shared_ptr<Entry> first;
  entries_.for_each(pages, [&](Range /*its_pages*/, const std::shared_ptr<Entry>& entry) {
    if (!first) first = entry;
  });
  return first;
}

}  // namespace ferry::cuda
