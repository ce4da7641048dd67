#pragma once

#include <ferry/backend.hpp>

#include "backends/cuda/allocator.hpp"
#include "backends/cuda/context.hpp"
#include "backends/cuda/kernels.hpp"
#include "backends/cuda/registrations.hpp"

namespace ferry::cuda {

/// What the devices of one driver share.
struct System {
  explicit System(Ptx kernels) : ptx(kernels) {}

  const Api api{};
  const Ptx ptx;
  bool may_batch = true;  ///< Whether `cuMemcpyBatchAsync` may be called.
  int device_count = 0;
  Registrations registrations;
};

class Backend final : public backend::Backend {
 public:
  Backend(System& system, int ordinal);

  [[nodiscard]] const Context& context() const noexcept { return context_; }
  [[nodiscard]] bool may_batch() const noexcept { return system_.may_batch; }

  backend::Description describe() const override;

  backend::Allocation allocate(std::size_t size, MemoryLocation location) override;
  void free(const backend::Allocation& allocation) noexcept override;
  backend::Allocation adopt(const BufferHandle& handle) override;
  std::optional<backend::Allocation> pin(std::span<std::byte> bytes, bool read_only) override;
  void unpin(const backend::Allocation& allocation) noexcept override;
  std::optional<backend::Allocation> find_pinned(std::span<std::byte> bytes,
                                                 bool to_write) const override;
  std::optional<std::size_t> free_memory() const override;

  void prepare() override;
  void synchronize_context() override;

  std::unique_ptr<backend::Queue> make_queue() override;
  std::unique_ptr<backend::Queue> borrow_queue(void* native_handle) override;

  bool can_fill(backend::Region dst, std::span<const backend::Axis> axes,
                std::size_t element_size) const override;
  bool can_copy(backend::Region dst, backend::Region src,
                const backend::StridedCopy& copy) const override;
  bool can_decode(backend::Region dst, const backend::QuantizedRows& rows,
                  const backend::StridedCopy& copy) const override;
  bool reaches(const backend::Backend& peer) const override;

 private:
  System& system_;
  const Context context_;
  const Kernels kernels_;
  Allocator allocator_;
};

}  // namespace ferry::cuda
