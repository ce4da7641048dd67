#include "exported_memory.hpp"

#include <bit>

#include <ferry/pending.hpp>

#include "deferred_release.hpp"
#include "pytorch.hpp"
#include "wait.hpp"

namespace ferry::python {

ExportedMemory::ExportedMemory(const Viewable& lender) : view_(lender.view()) {
  if (lender.lease_holder()) lease_ = lender.lease_holder()->lease;
  dtype = view_.dtype().value_or(DType::U8);
  if (const std::optional<Shape> extents = view_.shape(); extents && view_.dtype()) {
    shape.assign(extents->begin(), extents->end());
    strides = view_.strides();
  } else {
    shape = {static_cast<std::int64_t>(view_.size() * 8 / dtype_bits(dtype))};
    strides = {1};
  }
}

// The consumer's kernels may still be running, and DLPack has no way to say so. The memory is
// therefore kept until the work now on the consumer's stream has run.
ExportedMemory::~ExportedMemory() {
  if (!is_used_on_stream_) return;
  const WithoutGil released;
  try {
    if (lasting_stream_) {
      lasting_stream_->launch({}, {}, [view = view_, lease = std::move(lease_)](void*) {});
    } else {
      release_after_device(view_, lease_ != nullptr);
    }
  } catch (const std::exception&) {
    return;  // The device is lost, or was inherited through fork, so none of our work runs on it.
  }
}

void* ExportedMemory::lend_to_host(bool writes) {
  std::byte* first = wait_for_bytes(view_, writes).data();
  if (view_.size() == 0) return first;
  const auto width = static_cast<std::int64_t>(dtype_bits(dtype) / 8);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] < 0) first -= (shape[axis] - 1) * strides[axis] * width;
  }
  return first;
}

void* ExportedMemory::lend_to_device(std::optional<void*> native_stream, bool writes) {
  const Device device = view_.buffer().device();
  const bool is_pytorchs = native_stream && pytorch::owns_stream(device.index(), *native_stream);
  const WithoutGil released;
  if (native_stream) {
    const Stream stream = Stream::borrow(device, *native_stream);
    const std::span<const BufferView> used(&view_, 1);
    const Event joined = stream.launch(used, used.first(writes ? 1 : 0), [](void* /*native*/) {});
    static_cast<void>(joined.is_complete());  // Throws if the memory is known to be bad.
    is_used_on_stream_ = true;
    if (is_pytorchs || std::bit_cast<std::uintptr_t>(*native_stream) == legacy_stream) {
      lasting_stream_ = stream;
    }
  }
  return view_.device_ptr();
}

bool ExportedMemory::may_write() const {
  const Buffer& buffer = view_.buffer();
  // Exporting for writing waits for all readers. A task that declared only a read is one of those
  // readers, so it would wait for itself.
  if (Callback::is_running() && !pending_accesses(view_).empty()) return false;
  return buffer.usage().intersects(
      is_host_memory(buffer) ? BufferUsage::MapWrite : BufferUsage::Write | BufferUsage::Storage);
}

BufferView host_alias(const BufferView& view, bool writes) {
  const std::span<std::byte> bytes = wait_for_bytes(view, writes);
  auto owner = std::make_shared<BufferView>(view);
  if (writes) return BufferView::wrap(static_cast<void*>(bytes.data()), bytes.size(), owner);
  return BufferView::wrap(static_cast<const void*>(bytes.data()), bytes.size(), owner);
}

bool is_host_memory(const Buffer& buffer) {
  return buffer.device() == Device::cpu() || buffer.location() != MemoryLocation::Device;
}

}  // namespace ferry::python
