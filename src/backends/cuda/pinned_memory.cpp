#include "backends/cuda/pinned_memory.hpp"

#include <algorithm>
#include <memory>

#include <sys/mman.h>

#include "backends/cuda/addresses.hpp"
#include "backends/cuda/numa.hpp"
#include "backends/cuda/pointers.hpp"
#include "base/checked.hpp"
#include "base/pages.hpp"
#include "base/system.hpp"
#include "base/thread_pool.hpp"

namespace ferry::cuda {
namespace {

using detail::page_size;
using detail::round_up;

using detail::huge_page_size;

struct Unmap {
  std::size_t size;
  void operator()(std::byte* pages) const noexcept {
    if (size > 0) detail::unmap_pages(pages, round_up(size, page_size()));
  }
};

using Pages = std::unique_ptr<std::byte, Unmap>;

Pages map_aligned(std::size_t size) {
  std::byte* wide = detail::map_pages(size + huge_page_size);
  const std::size_t before = -address_of(wide) % huge_page_size;
  Unmap{before}(wide);
  Unmap{huge_page_size - before}(wide + before + size);
  return {wide + before, Unmap{size}};
}

void touch_in_parallel(std::span<std::byte> pages) {
  const auto touch = [&](std::size_t index) {
    const std::size_t end = std::min(pages.size(), (index + 1) * huge_page_size);
    for (std::size_t at = index * huge_page_size; at < end; at += page_size()) pages[at] = {};
  };
  detail::ThreadPool::workers().parallel_for(
      round_up(pages.size(), huge_page_size) / huge_page_size, detail::worker_count(), touch);
}

/// Leaves the pages out of forked children. Otherwise a write after `fork` could copy a page, and
/// leave the device with the old one.
void keep_from_children([[maybe_unused]] std::span<std::byte> pages) noexcept {
#ifdef MADV_DONTFORK
  madvise(pages.data(), pages.size(), MADV_DONTFORK);
#endif
}

}  // namespace

backend::Allocation PinnedMemory::allocate(std::size_t size, MemoryLocation location) {
  const Context::Scope scope(context_);
  std::byte* bytes = map_and_register(size);
  if (bytes == nullptr) bytes = take_from_driver(size);
  try {
    return describe_pinned(context_, {bytes, size}, location);
  } catch (...) {
    free({bytes, size});
    throw;
  }
}

void PinnedMemory::free(std::span<std::byte> bytes) noexcept {
  std::unique_lock lock(mutex_);
  const bool from_driver = from_driver_.erase(bytes.data()) > 0;
  lock.unlock();

  context_.clean_up([&] {
    if (from_driver) {
      context_.api().host_free.succeeds(bytes.data());
    } else if (context_.api().host_unregister.succeeds(bytes.data())) {
      // Pages that could not be unregistered stay mapped. Otherwise their addresses could be
      // reused, and the device would mistake the new memory for them.
      Unmap{bytes.size()}(bytes.data());
    }
  });
}

std::byte* PinnedMemory::map_and_register(std::size_t size) const {
  if (!context_.properties().registers_host_memory) return nullptr;
  Pages mapping = map_aligned(round_up(size, page_size()));
  const std::span pages(mapping.get(), mapping.get_deleter().size);
  keep_from_children(pages);
  prefer_numa_node(pages, context_.properties().numa_node);
  touch_in_parallel(pages);
  const CUresult result = context_.api().host_register.result(
      pages.data(), pages.size(), CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  return result == CUDA_SUCCESS ? mapping.release() : nullptr;
}

std::byte* PinnedMemory::take_from_driver(std::size_t size) {
  // The set's node is allocated first, so that recording the memory cannot fail.
  std::set<std::byte*> spare{nullptr};
  auto entry = spare.extract(nullptr);
  void* memory = nullptr;
  context_.api().host_allocate(&memory, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  entry.value() = static_cast<std::byte*>(memory);
  const std::lock_guard lock(mutex_);
  return *from_driver_.insert(std::move(entry)).position;
}

}  // namespace ferry::cuda
