#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "cuda_sim/driver/abi.hpp"

namespace ferry::sim {

/// The byte that memory holds before it is written. Repeated, it is not a plausible value of any
/// dtype.
inline constexpr int poison = 0xfb;

std::size_t page_size();

/// Addresses that fault when the host touches them, with an unused page at either end.
class Reservation {
 public:
  /// Reserves addresses. This and the other members refuse with `OUT_OF_MEMORY` on failure.
  explicit Reservation(std::size_t size);
  Reservation(Reservation&& other) noexcept
      : start_(std::exchange(other.start_, 0)), length_(other.length_) {}
  Reservation& operator=(Reservation&&) = delete;
  ~Reservation();

  Address base() const { return start_ + page_size(); }
  std::size_t size() const { return length_ - 2 * page_size(); }
  bool overlaps(Address address, std::size_t size) const {
    return address < start_ + length_ && start_ < address + size;
  }

  /// Makes the pages usable. They cost no RAM until they are touched.
  void open_zeroed() const;
  void open_poisoned() const;

  /// Discards the contents, so that the pages fault again.
  void close() const;

 private:
  Address start_;
  std::size_t length_;
};

/// The contents of device memory. Pages that were never written, or only with zeros, cost no RAM.
class SparseBytes {
 public:
  explicit SparseBytes(std::size_t size);

  void read(std::size_t offset, std::size_t size, std::byte* out) const;
  void write(std::size_t offset, std::size_t size, const std::byte* in);

  /// Gives direct access to a range. Its unwritten parts are filled with poison, which uses RAM.
  std::byte* expose(std::size_t offset, std::size_t size);

 private:
  std::byte* at(std::size_t offset) const { return pointer_to(pages_.base() + offset); }

  Reservation pages_;
  // One flag for each granule. An unwritten granule is stored as zeros and read as poison.
  std::vector<bool> written_;
};

enum class HostAccess : std::uint8_t { None, Read, ReadWrite };

/// Returns the access that the process has to every byte of a range.
HostAccess host_access(Address address, std::size_t size);

}  // namespace ferry::sim
