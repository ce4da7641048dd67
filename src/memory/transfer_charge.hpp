#pragma once

#include <cstddef>

#include <ferry/memory_location.hpp>

namespace ferry::detail {

/// Counts a transfer buffer in the statistics of its kind, for the lifetime of this object.
class TransferCharge {
 public:
  TransferCharge(HostTransferStorageKind kind, std::size_t capacity) noexcept;
  TransferCharge(const TransferCharge&) = delete;
  TransferCharge& operator=(const TransferCharge&) = delete;
  ~TransferCharge();

  [[nodiscard]] HostTransferStorageKind kind() const noexcept { return kind_; }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

 private:
  HostTransferStorageKind kind_;
  std::size_t capacity_;
};

}  // namespace ferry::detail
