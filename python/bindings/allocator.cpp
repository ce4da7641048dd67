#include "allocator.hpp"

#include <map>
#include <mutex>
#include <stdexcept>

#include "foreign.hpp"

namespace ferry::python {
namespace {

/// Returns a tensor's size in bytes. Throws unless the tensor is writable and contiguous.
std::size_t usable_size(const ForeignTensor& memory) {
  if (memory.is_read_only()) throw std::runtime_error("the tensor is read-only");
  const DLTensor& tensor = memory.tensor();
  std::int64_t elements = 1;
  for (std::size_t axis = extents_of(tensor).size(); axis-- > 0; elements *= tensor.shape[axis]) {
    if (tensor.strides && tensor.shape[axis] > 1 && tensor.strides[axis] != elements) {
      throw std::runtime_error("the tensor is not contiguous");
    }
  }
  return static_cast<std::size_t>(elements) * tensor.dtype.bits * tensor.dtype.lanes / 8;
}

/// Gets device memory from a Python function that returns tensors.
class TensorAllocator final : public DeviceAllocator {
 public:
  static std::shared_ptr<TensorAllocator> make(const Device& device, nb::object allocate,
                                               nb::object free_bytes) {
    auto made = share<TensorAllocator>(device, std::move(allocate), std::move(free_bytes));
    made->self_ = made;
    return made;
  }

  TensorAllocator(const Device& device, nb::object allocate, nb::object free_bytes)
      : device_(device), allocate_(std::move(allocate)), free_bytes_(std::move(free_bytes)) {}

  BufferHandle allocate(std::size_t size) override {
    BufferHandle handle;
    Callback::run_isolated([&] {
      drop_returned();
      auto given = std::make_unique<HeldTensor>(allocate_(size));
      const ForeignTensor& memory = given->memory;
      if (const Device found = device_of(memory.tensor().device); found != device_) {
        throw std::runtime_error("the tensor is on " + found.name());
      }
      std::byte* const start = first_element(memory.tensor());
      handle = device_ == Device::cpu() ? BufferHandle::cpu(start, usable_size(memory))
                                        : BufferHandle::cuda(start, usable_size(memory));
      if (!handle.is_valid()) return;
      const std::lock_guard lock(mutex_);
      lent_.emplace(handle.id(), std::move(given));
    });
    return handle;
  }

  /// A deallocation must not wait for the GIL, so the tensor is dropped by the next thread that
  /// holds the GIL.
  void deallocate(const BufferHandle& handle) noexcept override {
    {
      const std::lock_guard lock(mutex_);
      returned_.insert(lent_.extract(handle.id()));
    }
    try {
      static_cast<void>(share<ReturnedTensorDropper>(self_.lock()));
    } catch (const std::bad_alloc&) {
      return;  // The next `allocate` drops the tensor.
    }
  }

  [[nodiscard]] std::optional<std::size_t> free_bytes() const override {
    std::optional<std::size_t> bytes;
    if (!free_bytes_.is_none()) {
      Callback::run_isolated([&] { bytes = nb::cast<std::size_t>(free_bytes_()); });
    }
    return bytes;
  }

 private:
  /// Keeps the Python object as well as its memory, because an engine may reuse the memory as soon
  /// as the object dies.
  struct HeldTensor {
    explicit HeldTensor(nb::object tensor) : object(std::move(tensor)) {
      memory.take(object, nullptr);
    }

    nb::object object;
    ForeignTensor memory;
  };
  using Tensors = std::multimap<std::uint64_t, std::unique_ptr<HeldTensor>>;  // By address.

  /// Drops the returned tensors in its destructor, which `share` runs with the GIL held.
  struct ReturnedTensorDropper {
    explicit ReturnedTensorDropper(std::shared_ptr<TensorAllocator> of) noexcept
        : allocator(std::move(of)) {}
    ReturnedTensorDropper(const ReturnedTensorDropper&) = delete;
    ReturnedTensorDropper& operator=(const ReturnedTensorDropper&) = delete;
    ~ReturnedTensorDropper() { allocator->drop_returned(); }

    std::shared_ptr<TensorAllocator> allocator;
  };

  void drop_returned() noexcept {
    Tensors dropped;  // Destroyed after the unlock, because that runs Python code.
    const std::lock_guard lock(mutex_);
    dropped.swap(returned_);
  }

  std::weak_ptr<TensorAllocator> self_;
  const Device device_;
  const nb::object allocate_;
  const nb::object free_bytes_;

  std::mutex mutex_;  // Guards the two below.
  Tensors lent_;
  Tensors returned_;
};

}  // namespace

std::shared_ptr<DeviceAllocator> make_allocator(const Device& device, nb::object allocate,
                                                nb::object free_bytes) {
  return TensorAllocator::make(device, std::move(allocate), std::move(free_bytes));
}

}  // namespace ferry::python
