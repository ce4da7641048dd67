#include <ferry/pin.hpp>

#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"

namespace ferry {

using namespace detail;

PinToken pin(const BufferView& view, const Device& device) {
  const std::shared_ptr<Storage>& storage = Internal::storage(view);
  OpenDevice& open = open_device(device);
  open.check_usable();
  if (storage->lease_guard())
    fail(ErrorCode::InvalidArgument, "pin: the view is a lease's, so its memory may move");
  if (!storage->host_visible()) {
    fail(ErrorCode::UsageViolation, "pin: the view is of ", storage->location(), " memory on ",
         storage->device().device(), ", not of host memory");
  }
  std::span<std::byte> bytes;
  if (storage->location() == MemoryLocation::Host)
    bytes = {storage->host() + view.offset(), view.size()};
  return Internal::make<PinToken>(
      open.guard([&] { return open.pins().pin(bytes, storage->frozen(), storage); }));
}

bool PinToken::is_pinned() const { return alive(pin_, "PinToken").is_pinned(); }

std::string to_string(const PinToken& token) {
  return describe("PinToken", [&] { return token.is_pinned() ? "pinned" : "not needed"; });
}

}  // namespace ferry
