#include "allocator.hpp"

#include <map>
#include <mutex>
#include <stdexcept>

#include "foreign.hpp"

namespace ferry::python {
namespace {

/// The size of a tensor, which must be writable and in one run.
std::size_t usable_size(const Foreign& memory) {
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
      auto given = std::make_unique<Given>(allocate_(size));
      const Foreign& memory = given->memory;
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

  /// It may not wait for the GIL, so the tensor is dropped by the next thread that has it.
  void deallocate(const BufferHandle& handle) noexcept override {
    {
      const std::lock_guard lock(mutex_);
      returned_.insert(lent_.extract(handle.id()));
    }
    try {
      static_cast<void>(share<Reminder>(self_.lock()));
    } catch (const std::bad_alloc&) {
      return;  // The next call drops it.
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
  /// The object itself is kept too, because an engine may reuse its memory as soon as it dies.
  struct Given {
    explicit Given(nb::object tensor) : object(std::move(tensor)) { memory.take(object, nullptr); }

    nb::object object;
    Foreign memory;
  };
  using Tensors = std::multimap<std::uint64_t, std::unique_ptr<Given>>;  // By address.

  /// Its destructor, which runs with the GIL, drops what has been returned.
  struct Reminder {
    explicit Reminder(std::shared_ptr<TensorAllocator> of) noexcept : allocator(std::move(of)) {}
    Reminder(const Reminder&) = delete;
    Reminder& operator=(const Reminder&) = delete;
    ~Reminder() { allocator->drop_returned(); }

    std::shared_ptr<TensorAllocator> allocator;
  };

  void drop_returned() noexcept {
    Tensors dropped;  // After the lock has gone, since dropping runs Python code.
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
