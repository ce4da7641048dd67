#include <bit>

#include <ferry/buffer.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "transfer/copy.hpp"

namespace ferry {

using namespace detail;

namespace {

void check(const char* operation, const BufferDescriptor& descriptor) {
  const auto refuse = [&](const auto&... reason) {
    fail(ErrorCode::InvalidArgument, operation, ": the descriptor's size is ", descriptor.size,
         " bytes but ", reason...);
  };
  const auto& [size, usage, location, zero_init, dtype, shape, data, alignment] = descriptor;
  if (dtype && shape && byte_size(*shape, *dtype) != size) {
    refuse(tensor_type(*dtype, *shape), " takes ", byte_size(*shape, *dtype));
  }
  if (dtype && !holds_whole_elements(size, *dtype)) {
    refuse("must hold a whole number of ", *dtype, " elements");
  }
  if (!dtype && shape && shape->elements() > size) refuse("its shape is ", *shape);
  if (data && data->size() > size) refuse("its initial data has ", data->size());
  if (alignment && !std::has_single_bit(*alignment)) {
    fail(ErrorCode::InvalidArgument, operation, ": the alignment ", *alignment,
         " is not a power of two");
  }
  if (usage.bits() >= 2 * BufferUsage::MapWrite.bits()) {
    fail(ErrorCode::InvalidArgument, operation, ": the usage ", usage, " has an unknown flag");
  }
}

void check_permitted(const char* operation, const BufferDescriptor& descriptor,
                     BufferUsage forbidden) {
  BufferUsage needed = descriptor.usage;
  if (descriptor.initial_data || descriptor.zero_init) needed |= BufferUsage::CopyDst;
  if (!needed.intersects(forbidden)) return;
  fail(ErrorCode::UsageViolation, operation, ": the descriptor needs ", needed,
       " but the memory was made without ", BufferUsage(needed.bits() & forbidden.bits()));
}

/// Writes the descriptor's initial data and zeros, and only then restricts the usage.
void initialise(const char* operation, const Buffer& buffer, const BufferDescriptor& descriptor) {
  std::size_t given = 0;
  if (const auto& data = descriptor.initial_data) {
    given = data->size();
    copy_now(operation, {buffer, 0, given}, BufferView::wrap(data->data(), given));
  }
  if (descriptor.zero_init) fill_now(operation, {buffer, given, descriptor.size - given}, 0);
  Internal::storage(buffer)->restrict_usage(descriptor.usage);
}

}  // namespace

Buffer::Buffer(const Device& device, const BufferDescriptor& descriptor) {
  check("Buffer", descriptor);
  OpenDevice& open = open_device(device);
  const bool exclusive = descriptor.usage.intersects(open.description().exclusive_usage);
  storage_ = Storage::allocate(open, descriptor,
                               exclusive ? Pool::Policy::Exclusive : Pool::Policy::Quick);
  initialise("Buffer", *this, descriptor);
}

Buffer Buffer::adopt(const Device& device, const BufferDescriptor& descriptor,
                     const BufferHandle& handle, std::shared_ptr<const void> owner,
                     std::optional<std::uint64_t> id) {
  constexpr const char* operation = "Buffer::adopt";
  check(operation, descriptor);
  OpenDevice& open = open_device(device);
  open.check_usable();
  if (id == 0) fail(ErrorCode::InvalidArgument, operation, ": an id cannot be 0");
  if (const auto kind = open.description().handle_kind; handle.kind() != kind) {
    fail(ErrorCode::DeviceMismatch, operation, ": ", device, " takes ", kind, " handles, not ",
         handle.kind());
  }
  check_within(operation, 0, descriptor.size, handle.size());
  if (descriptor.size > 0 && !handle.is_valid()) {
    fail(ErrorCode::InvalidArgument, operation, ": the handle is null");
  }

  backend::Allocation allocation{handle, open.nearest(descriptor.location)};
  if (handle.is_valid()) allocation = open.guard([&] { return open.backend().adopt(handle); });
  check_permitted(operation, descriptor, allocation.forbidden);
  const Buffer buffer(
      Storage::adopt(open, descriptor, std::move(allocation), std::move(owner), id));
  const std::uint64_t address = buffer.storage_->addresses({}).begin;
  if (descriptor.alignment && address % *descriptor.alignment != 0) {
    fail(ErrorCode::InvalidArgument, operation, ": the memory at ", hex(address),
         " is not aligned to ", *descriptor.alignment, " bytes");
  }
  initialise(operation, buffer, descriptor);
  return buffer;
}

std::uint64_t Buffer::id() const { return Internal::storage(*this)->id(); }

Device Buffer::device() const { return Internal::storage(*this)->device().device(); }

std::size_t Buffer::size() const { return Internal::storage(*this)->size(); }

BufferUsage Buffer::usage() const { return Internal::storage(*this)->usage(); }

BufferDescriptor Buffer::descriptor() const { return Internal::storage(*this)->descriptor(); }

MemoryLocation Buffer::location() const { return Internal::storage(*this)->location(); }

BufferHandle Buffer::handle() const { return Internal::storage(*this)->handle(); }

std::string to_string(const Buffer& buffer) {
  return describe("Buffer", [&] {
    return concat('#', buffer.id(), ", ", buffer.size(), " bytes on ", buffer.device(), ", ",
                  buffer.location(), ", ", buffer.usage());
  });
}

}  // namespace ferry
