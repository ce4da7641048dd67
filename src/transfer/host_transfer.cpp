#include <ferry/host_transfer.hpp>

#include "base/checked.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/array_node.hpp"
#include "transfer/copy.hpp"
#include "transfer/operand.hpp"

namespace ferry {

using namespace detail;

namespace {

/// Returns the device that provides a policy's memory, and the description of that memory.
std::pair<OpenDevice&, backend::TransferMemory> resolve(HostTransferPolicy policy,
                                                        const Device& device) {
  OpenDevice& open = open_device(device);
  if (policy == HostTransferPolicy::Transfer) {
    OpenDevice& provider = open.description().transfer ? open : host_device();
    return {provider, *provider.description().transfer};
  }
  if (!open.description().managed) {
    fail(ErrorCode::Unsupported, "HostTransferBuffer: the policy ", policy,
         " needs CUDA managed memory, which ", device, " does not have");
  }
  return {open, *open.description().managed};
}

BufferView allocate(const Shape& shape, DType dtype, HostTransferPolicy policy,
                    const Device& device) {
  const auto [provider, memory] = resolve(policy, device);
  return view_of(Storage::allocate_transfer(provider, memory, byte_size(shape, dtype)), dtype,
                 shape);
}

std::pair<Array, Event> upload(const HostTensor& source, const Stream& stream) {
  auto storage = Storage::allocate(Internal::timeline(stream).device(), source.nbytes());
  Event event = submit_copy("copy_to_array", view_of(storage, source.dtype(), source.shape()),
                            source, stream);
  return {ArrayNode::submitted(source.shape(), source.dtype(), std::move(storage),
                               Internal::operation(event)),
          std::move(event)};
}

/// Returns a copy of `event`. Throws `InvalidState` if the transfer that held it was moved from.
Event checked_copy(const Event& event) { return Internal::make<Event>(Internal::operation(event)); }

std::string describe_tensor(const char* type, const HostTensor& tensor) {
  return describe(type, [&] {
    return concat(tensor.dtype(), tensor.shape(), ", ", tensor.storage_kind(), ", capacity ",
                  tensor.capacity());
  });
}

}  // namespace

std::size_t host_transfer_capacity_upper_bound(std::size_t nbytes, HostTransferPolicy policy,
                                               const Device& device) {
  const std::size_t granularity = resolve(policy, device).second.granularity;
  checked_add("host_transfer_capacity_upper_bound", nbytes, granularity - 1);
  return round_up(nbytes, granularity);
}

std::size_t HostTensor::capacity() const { return Internal::storage(view_)->charge()->capacity(); }

HostTransferPolicy HostTensor::policy() const {
  Internal::storage(view_);
  return policy_;
}

HostTransferStorageKind HostTensor::storage_kind() const {
  return Internal::storage(view_)->charge()->kind();
}

BufferView HostTensor::view() const {
  Internal::storage(view_);
  return view_;
}

HostTransferBuffer::HostTransferBuffer(const Shape& shape, DType dtype, HostTransferPolicy policy,
                                       const Device& device)
    : HostTensor(allocate(shape, dtype, policy, device), policy) {}

PendingHostTransfer HostTransferBuffer::copy_from_array(const Array& array,
                                                        HostTransferPolicy policy,
                                                        const Stream& stream) {
  HostTransferBuffer buffer(array.shape(), array.dtype(), policy, stream.device());
  Event event = submit_copy("copy_from_array", buffer, array, stream);
  return Internal::make<PendingHostTransfer>(std::move(buffer), std::move(event));
}

PendingDeviceTransfer HostTransferBuffer::copy_to_array(const Stream& stream) && {
  auto [array, event] = upload(*this, stream);
  return Internal::make<PendingDeviceTransfer>(std::move(array), std::move(*this),
                                               std::move(event));
}

ImmutableHostTransferBuffer HostTransferBuffer::freeze() && {
  Internal::storage(view())->freeze();
  return Internal::make<ImmutableHostTransferBuffer>(static_cast<HostTensor&&>(*this));
}

SubmittedDeviceTransfer ImmutableHostTransferBuffer::copy_to_array(const Stream& stream) const {
  auto [array, event] = upload(*this, stream);
  return Internal::make<SubmittedDeviceTransfer>(std::move(array), std::move(event));
}

Event PendingHostTransfer::completion() const { return checked_copy(event_); }

HostTransferBuffer PendingHostTransfer::synchronize() && {
  event_.synchronize();
  return std::move(*this).into_parts().first;
}

std::pair<HostTransferBuffer, Event> PendingHostTransfer::into_parts() && {
  Internal::operation(event_);
  return {std::move(buffer_), std::move(event_)};
}

Event PendingDeviceTransfer::completion() const { return checked_copy(event_); }

std::pair<Array, HostTransferBuffer> PendingDeviceTransfer::synchronize() && {
  event_.synchronize();
  const Event spent = std::move(event_);
  return {std::move(array_), std::move(source_)};
}

Array SubmittedDeviceTransfer::value() const {
  Internal::node(array_);
  return array_;
}

Event SubmittedDeviceTransfer::completion() const { return checked_copy(event_); }

Array SubmittedDeviceTransfer::synchronize() && {
  event_.synchronize();
  return std::move(*this).into_parts().first;
}

std::pair<Array, Event> SubmittedDeviceTransfer::into_parts() && {
  Internal::operation(event_);
  return {std::move(array_), std::move(event_)};
}

std::string to_string(const HostTransferBuffer& buffer) {
  return describe_tensor("HostTransferBuffer", buffer);
}

std::string to_string(const ImmutableHostTransferBuffer& buffer) {
  return describe_tensor("ImmutableHostTransferBuffer", buffer);
}

std::string to_string(const PendingHostTransfer& transfer) {
  return describe("PendingHostTransfer", [&] { return transfer.completion().status(); });
}

std::string to_string(const PendingDeviceTransfer& transfer) {
  return describe("PendingDeviceTransfer", [&] { return transfer.completion().status(); });
}

std::string to_string(const SubmittedDeviceTransfer& transfer) {
  return describe("SubmittedDeviceTransfer", [&] { return transfer.completion().status(); });
}

}  // namespace ferry
