#include "base/pages.hpp"

#include <cerrno>
#include <system_error>

#include <sys/mman.h>

#include "base/error.hpp"
#include "base/system.hpp"

namespace ferry::detail {
namespace {

/// Calls `madvise` on the pages that hold `bytes`, and returns whether it succeeded.
bool advise(std::span<const std::byte> bytes, int advice) noexcept {
  const std::size_t skew = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size();
  return madvise(const_cast<std::byte*>(bytes.data()) - skew, skew + bytes.size(), advice) == 0;
}

}  // namespace

std::byte* map_pages(std::size_t size) {
  // Linux places each mapping just below the last and joins such neighbours, so a huge page can
  // straddle two of them: a model's tensors get huge pages without being rounded up to them.
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    fail(ErrorCode::OutOfMemory, "the system refused: ", std::generic_category().message(errno));
  }
  ask_for_huge_pages({static_cast<std::byte*>(pages), size});
  return static_cast<std::byte*>(pages);
}

void ask_for_huge_pages([[maybe_unused]] std::span<const std::byte> bytes) noexcept {
#ifdef MADV_HUGEPAGE
  advise(bytes, MADV_HUGEPAGE);
#endif
}

void populate_for_writing([[maybe_unused]] std::span<std::byte> bytes) noexcept {
#ifdef MADV_POPULATE_WRITE
  constexpr std::size_t fewest_pages = 8;
  if (bytes.size() >= fewest_pages * page_size()) advise(bytes, MADV_POPULATE_WRITE);
#endif
}

void populate_for_reading(std::span<const std::byte> bytes) noexcept {
#ifdef MADV_POPULATE_READ
  if (advise(bytes, MADV_POPULATE_READ)) return;
#endif
  advise(bytes, MADV_WILLNEED);  // Linux has `MADV_POPULATE_READ` only from 5.14.
}

void unmap_pages(std::byte* pages, std::size_t size) noexcept { munmap(pages, size); }

}  // namespace ferry::detail
