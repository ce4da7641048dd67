#include <cstdlib>

#include <ferry/backend.hpp>

#include "public_names.hpp"

namespace public_names {
namespace {

struct Engine final : ferry::DeviceAllocator {
  ferry::BufferHandle allocate(std::size_t size) override {
    return ferry::BufferHandle::cpu(std::aligned_alloc(64, size), size);
  }
  void deallocate(const ferry::BufferHandle& handle) noexcept override {
    std::free(handle.get<ferry::BufferHandle::Kind::Cpu>());
  }
  [[nodiscard]] std::optional<std::size_t> free_bytes() const override { return 1 << 30; }
};

struct Minimal final : ferry::backend::Backend {
  ferry::backend::Description describe() const override {
    return {.allocation_granularity = 4096, .most_rows_without_table = 0};
  }
  ferry::backend::Allocation allocate(std::size_t /*size*/,
                                      ferry::MemoryLocation /*location*/) override {
    return {};
  }
  void free(const ferry::backend::Allocation& /*allocation*/) noexcept override {}
  std::unique_ptr<ferry::backend::Queue> make_queue() override { return nullptr; }
};

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool uses_an_engines_memory = []() noexcept {
  const ferry::Device cpu = ferry::Device::cpu();
  ferry::prepare(cpu);
  check(throws(ferry::ErrorCode::Unsupported, [&] { ferry::synchronize_context(cpu); }));
  ferry::set_allocator(cpu, std::make_shared<Engine>());
  check(ferry::Pager(cpu).stats().device_budget <= 1 << 30);
  ferry::set_allocator(cpu, nullptr);
  check(!Engine().DeviceAllocator::free_bytes());

  Minimal backend;
  backend.prepare();
  check(!backend.free_memory() && !backend.find_pinned({}, false));
  check(throws(ferry::ErrorCode::Unsupported, [&] { backend.synchronize_context(); }));
  check(ferry::backend::StridedCopy{}.row_table == nullptr);
  return true;
}();

}  // namespace
}  // namespace public_names
