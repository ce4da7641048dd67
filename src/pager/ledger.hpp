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

/// The part of a pager that its work in flight updates: what is charged, and whether anything has
/// changed. Updates take no lock, so work may finish on any thread at any moment, and may outlive
/// the pager.
class Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  struct Account {
    explicit Account(std::size_t bytes) noexcept : budget(bytes) {}

    [[nodiscard]] bool has_room(std::size_t bytes) const noexcept { return bytes <= budget - used; }

    const std::size_t budget;
    std::atomic<std::size_t> used = 0;  ///< Rises only under the pager's lock.
    std::size_t peak = 0;               ///< Guarded by that lock.
  };

  /// Counts the changes so far.
  using Epoch = std::uint64_t;

  /// `on_change` is called on a thread of the library's, as `watch` asks.
  Ledger(std::size_t device_budget, std::size_t host_budget, std::function<void()> on_change);

  /// `storage`, charged to one of this ledger's accounts until its last user lets go.
  std::shared_ptr<Storage> charge(Account& account, std::shared_ptr<Storage> storage);

  void note_change() noexcept;
  [[nodiscard]] Epoch epoch() const noexcept { return epoch_; }
  /// Blocks until there has been a change since `seen`, and says so, or until the deadline.
  bool await_change(Epoch seen, Clock::time_point deadline) const;
  /// Has `on_change` called once, when there has been a change since `seen`.
  void watch(Epoch seen) noexcept;
  /// Waits for a call of `on_change` that is under way, and makes no more.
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
