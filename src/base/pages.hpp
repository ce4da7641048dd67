#pragma once

#include <cstddef>
#include <span>

namespace ferry::detail {

inline constexpr std::size_t huge_page_size = std::size_t{2} << 20U;

/// Maps fresh memory, on huge pages if the system has them. `size` must be a multiple of the page
/// size. Throws `OutOfMemory`.
std::byte* map_pages(std::size_t size);

void unmap_pages(std::byte* pages, std::size_t size) noexcept;

/// This function and the two below only give advice, which the system may ignore.
void ask_for_huge_pages(std::span<const std::byte> bytes) noexcept;
/// Faults all the pages in with one call. Without huge pages, a fault for each page would take most
/// of a load's time.
void populate_for_writing(std::span<std::byte> bytes) noexcept;
/// Reads part of a mapped file into memory. This is safe even if the file has shrunk.
void populate_for_reading(std::span<const std::byte> bytes) noexcept;

}  // namespace ferry::detail
