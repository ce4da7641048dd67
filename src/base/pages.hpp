#pragma once

#include <cstddef>
#include <span>

namespace ferry::detail {

inline constexpr std::size_t huge_page_size = std::size_t{2} << 20U;

/// Fresh memory from the system, on huge pages where it has them. `size` is a multiple of the page
/// size. Throws `OutOfMemory`.
std::byte* map_pages(std::size_t size);

void unmap_pages(std::byte* pages, std::size_t size) noexcept;

/// These three are only advice, which a system may ignore.
void ask_for_huge_pages(std::span<const std::byte> bytes) noexcept;
/// One call in place of a fault for each page, which without huge pages takes most of a load's
/// time.
void populate_for_writing(std::span<std::byte> bytes) noexcept;
/// Reads in part of a mapped file. It does no harm if the file has shrunk.
void populate_for_reading(std::span<const std::byte> bytes) noexcept;

}  // namespace ferry::detail
