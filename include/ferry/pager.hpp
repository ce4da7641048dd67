#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/checkpoint.hpp>
#include <ferry/detail/fwd.hpp>
#include <ferry/host_transfer.hpp>
#include <ferry/list.hpp>
#include <ferry/named_views.hpp>
#include <ferry/stop_token.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// A region of a stored tensor, and its name in a pager's group.
struct GroupPart {
  std::string name;
  std::string tensor;
  TensorRegion region = {};
};

/// How a pager chooses what to evict, and what to fetch before it is asked.
enum class PagerPolicy : std::uint8_t {
  Auto,       ///< `Sequence` for the groups that come in order, and `Frequency` for the others.
  Sequence,   ///< For layers: learns their order, fetches ahead, and evicts what is needed last.
  Frequency,  ///< For experts: evicts what has lately been used least often.
  Recency,    ///< Evicts the least recently used.
};

/// From "auto", "sequence", "frequency" or "recency". Throws `InvalidArgument`.
[[nodiscard]] PagerPolicy parse_pager_policy(std::string_view text);

/// Budgets count the bytes of tensors, those in flight included, and are never exceeded.
struct PagerOptions {
  /// By default, half of the limit of the device's pool. Where that limit follows the memory that
  /// is free, what the pool's buffers hold is taken off it first.
  std::optional<std::size_t> device_budget = std::nullopt;
  /// For evicted blocks, and for checkpoint tensors so that they need not be read again.
  std::size_t host_budget = 0;
  /// Where blocks go when the host has no room. By default, the system's temporary folder.
  std::filesystem::path spill_directory = {};
  PagerPolicy policy = PagerPolicy::Auto;
  /// How long an acquisition that does not fit beside the leases that are held waits for other
  /// threads to drop theirs. Those that wait are served in the order of their coming.
  std::chrono::duration<double> lease_timeout{};
};

struct PagerStats {
  std::size_t hits = 0;    ///< Acquisitions of what was on the device, or on its way there.
  std::size_t misses = 0;  ///< The others.
  std::size_t prefetches = 0;
  std::size_t evictions = 0;

  std::size_t bytes_to_device = 0;
  std::size_t bytes_from_device = 0;  ///< Of blocks that were written back.
  std::size_t bytes_from_disk = 0;    ///< From checkpoints and the spill file.
  std::size_t bytes_to_disk = 0;

  /// The sum of `room_wait_time` and `stream_stall_time`.
  std::chrono::duration<double> stall_time{};

  std::size_t device_budget = 0;
  std::size_t device_bytes = 0;
  std::size_t peak_device_bytes = 0;
  std::size_t leased_bytes = 0;  ///< The part of `device_bytes` under leases that are still held.
  std::size_t host_budget = 0;
  std::size_t host_bytes = 0;
  std::size_t peak_host_bytes = 0;
  std::size_t in_flight_bytes = 0;  ///< Of the pager's own transfers.
  std::size_t staging_bytes = 0;    ///< The device's staging memory, which no budget counts.

  /// How long acquisitions blocked the host. That costs nothing while their streams have work.
  std::chrono::duration<double> room_wait_time{};
  /// How long streams had nothing to do but wait for their leases' data, and how often.
  std::chrono::duration<double> stream_stall_time{};
  std::size_t stream_stalls = 0;

  friend bool operator==(const PagerStats&, const PagerStats&) = default;
};

/// What a lease may do to a writable block. One that was only read need not be written back.
enum class LeaseMode : std::uint8_t { ReadWrite, ReadOnly };

/// Keeps a group on the device. Work submitted to its stream while it is held comes after the data
/// has arrived, and before the memory is reused. Once it is dropped, any new use of its views
/// throws `InvalidState`; work that was submitted earlier still runs.
class [[nodiscard]] Lease {
 public:
  Lease(Lease&& other) noexcept;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease();

  /// The group's tensors, in the order in which they were added.
  [[nodiscard]] const NamedViews& views() const;
  /// Throws `InvalidArgument` if the group has no such tensor.
  [[nodiscard]] BufferView at(std::string_view name) const;
  /// The only tensor. Throws `InvalidArgument` if the group has several.
  [[nodiscard]] BufferView view() const;

  /// Completes when the data has arrived, or fails with the reason why it has not.
  [[nodiscard]] Event ready() const;

  /// Drops it now. Never waits for the stream's work.
  void release() noexcept;

 private:
  friend struct detail::Internal;
  explicit Lease(std::unique_ptr<detail::LeaseState> state) noexcept;

  std::unique_ptr<detail::LeaseState> state_;
};

/// Keeps named groups of tensors on a device, in host memory or on disk, under byte budgets. It
/// learns from the acquisitions what to fetch ahead, and evicts what it expects to be needed last.
/// Copies share one pager, which may be used from any thread.
class Pager {
 public:
  /// Throws `Io` if the spill directory is named and cannot be written, and `InvalidArgument` if
  /// the lease timeout is negative.
  explicit Pager(const Device& device, const PagerOptions& options = {});

  // Each `add` moves no data. It throws `InvalidArgument` if the key is taken, and `OutOfMemory` if
  // the group is larger than the device's budget.

  /// A read-only group of a checkpoint's tensors, with the dtype, slices, regions and read mode of
  /// `options`. A tensor that is in several groups is stored and charged once.
  void add(std::string_view key, const Checkpoint& checkpoint, List<std::string> names,
           const LoadOptions& options = {}) const;
  /// The same for parts of tensors, several of which may come from one. The options have no
  /// regions.
  void add_parts(std::string_view key, const Checkpoint& checkpoint, List<GroupPart> parts,
                 const LoadOptions& options = {}) const;
  /// A read-only tensor of one axis that holds the parts' elements end to end, as a fused weight
  /// holds the matrices that are stored for it. The parts' names are not used. Also throws
  /// `InvalidArgument` if they would load as different dtypes, or only some are quantised.
  void add_joined(std::string_view key, const Checkpoint& checkpoint, List<GroupPart> parts,
                  const LoadOptions& options = {}) const;
  /// A read-only tensor that is copied from `buffer`, which no budget counts.
  void add(std::string_view key, const ImmutableHostTransferBuffer& buffer) const;
  /// A writable block, of zeros at first.
  void add(std::string_view key, const Shape& shape, DType dtype) const;

  /// Forgets a group and its contents. Leases on it stay valid.
  void remove(std::string_view key) const;
  [[nodiscard]] bool contains(std::string_view key) const;

  /// Asks for a group to be fetched as soon as there is room. Never blocks.
  void prefetch(std::string_view key) const;
  /// Takes that back, and says whether it was in time to save the transfer. If not, the group may
  /// be evicted as any other.
  bool cancel_prefetch(std::string_view key) const;

  /// Leases a group, and orders `stream` after its arrival. Blocks only to wait for room, which
  /// dropped leases and the pager's own transfers give back. Throws `OutOfMemory` if those cannot
  /// make enough, and `Io` if a block cannot be written back; no block is lost. While it waits,
  /// it asks `stop` about ten times a second or more, on this thread, and may throw `Cancelled`.
  Lease acquire(std::string_view key, const Stream& stream, LeaseMode mode = LeaseMode::ReadWrite,
                const StopToken& stop = {}) const;
  /// The same for several groups, of which it leases all or none. The missing ones are fetched
  /// together, and may fail together. The leases are in the order of `keys`.
  [[nodiscard]] std::vector<Lease> acquire_all(List<std::string> keys, const Stream& stream,
                                               LeaseMode mode = LeaseMode::ReadWrite,
                                               const StopToken& stop = {}) const;
  /// Leases a group only if it has arrived on the device, and no thread is waiting for leases to be
  /// dropped. Never waits for room, and does not fetch it.
  [[nodiscard]] std::optional<Lease> try_acquire(std::string_view key, const Stream& stream,
                                                 LeaseMode mode = LeaseMode::ReadWrite) const;

  /// Blocks until the pager's own transfers are complete.
  void synchronize() const;

  [[nodiscard]] Device device() const;
  [[nodiscard]] PagerStats stats() const;

 private:
  std::shared_ptr<detail::Residency> residency_;
};

[[nodiscard]] std::string to_string(PagerPolicy policy);
[[nodiscard]] std::string to_string(const PagerOptions& options);
[[nodiscard]] std::string to_string(const PagerStats& stats);
[[nodiscard]] std::string to_string(LeaseMode mode);
[[nodiscard]] std::string to_string(const Lease& lease);
[[nodiscard]] std::string to_string(const Pager& pager);

}  // namespace ferry

#pragma GCC visibility pop
