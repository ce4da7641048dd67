#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include <ferry/detail/fwd.hpp>

#include "base/parking.hpp"
#include "base/process.hpp"

namespace ferry::detail {

/// The part of a pager that work in flight updates: the bytes that are charged to each budget, and
/// a count of changes. Updates take no lock, so work may finish on any thread at any moment, and
/// may outlive the pager.
class Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  struct Account {
    explicit Account(std::size_t bytes) noexcept : budget(bytes) {}

    [[nodiscard]] bool has_room(std::size_t bytes) const noexcept { return bytes <= budget - used; }

    const std::size_t budget;
    std::atomic<std::size_t> used = 0;  ///< Rises only under the pager's lock.
    std::size_t peak = 0;               ///< Guarded by the pager's lock.
  };

  /// The number of changes so far.
  using Epoch = std::uint64_t;

  /// `on_change` is called on one of the library's threads, when `watch` has asked for it.
  Ledger(std::size_t device_budget, std::size_t host_budget, std::function<void()> on_change);

  /// Charges `storage` to `account`, and returns a handle on it. The charge is lifted when the last
  /// copy of that handle is destroyed.
  std::shared_ptr<Storage> charge(Account& account, std::shared_ptr<Storage> storage);

  void note_change() noexcept;
  [[nodiscard]] Epoch epoch() const noexcept { return epoch_; }
  /// Blocks until there has been a change since `seen`, or until `deadline`. Returns false on
  /// timeout.
  bool await_change(Epoch seen, Clock::time_point deadline) const;
  /// Asks for one call of `on_change`, as soon as there has been a change since `seen`.
  void watch(Epoch seen) noexcept;
  /// Waits for any call of `on_change` that is running, and prevents further calls.
  void end_calls() noexcept;

  Account device;
  Account host;
  std::atomic<std::size_t> transfers = 0;
  std::atomic<std::size_t> transfer_bytes = 0;
  std::atomic<std::size_t> stream_stalls = 0;
  std::atomic<Clock::rep> stream_stall_time = 0;
  const ForkStamp fork_stamp;

 private:
  void call_back() noexcept;

  std::mutex calling_;  // Guards `on_change_`, and is held while it runs.
  std::function<void()> on_change_;
  std::atomic<Epoch> epoch_ = 0;
  std::atomic<bool> watched_ = false;
};

}  // namespace ferry::detail
