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

/// One member of a group, for `Pager::add_parts`: a region of a stored tensor, under a new name.
struct GroupPart {
  std::string name;          ///< The part's name in the group, as `Lease::at` takes it.
  std::string tensor;        ///< The name of the stored tensor.
  TensorRegion region = {};  ///< The part of the tensor. The default is all of it.
};

/// Chooses how a pager decides what to evict, and what to fetch before it is asked.
enum class PagerPolicy : std::uint8_t {
  Auto,       ///< `Sequence` for groups that are used in order, and `Frequency` for the rest.
  Sequence,   ///< For layers: learns their order, fetches ahead, and evicts what is needed last.
  Frequency,  ///< For experts: evicts the group that has lately been used least often.
  Recency,    ///< Evicts the group that was used least recently.
};

/// Parses "auto", "sequence", "frequency" or "recency". Throws `InvalidArgument` for other text.
[[nodiscard]] PagerPolicy parse_pager_policy(std::string_view text);

/// The options of a `Pager`. Its budgets count the bytes of tensors, including those that are being
/// transferred, and are never exceeded.
struct PagerOptions {
  /// The most bytes to keep on the device. The default is half of the limit of the device's pool.
  /// If that limit is based on the device's free memory, the bytes in the pool's buffers are
  /// subtracted first.
  std::optional<std::size_t> device_budget = std::nullopt;
  /// The most bytes to keep in host memory. It holds evicted writable blocks, and checkpoint
  /// tensors so that they need not be read again.
  std::size_t host_budget = 0;
  /// The folder for the file that takes writable blocks when the host budget is full. The default
  /// is the system's temporary folder.
  std::filesystem::path spill_directory = {};
  /// How the pager decides what to evict and what to fetch ahead.
  PagerPolicy policy = PagerPolicy::Auto;
  /// How long an acquisition waits for other threads to drop their leases, if it does not fit
  /// beside them. Waiting threads are served in the order of their arrival. The default is not to
  /// wait.
  std::chrono::duration<double> lease_timeout{};
};

/// A pager's counters since it was made, and its current use of memory.
struct PagerStats {
  std::size_t hits = 0;    ///< Acquisitions of a group that was on the device, or on its way there.
  std::size_t misses = 0;  ///< Acquisitions that had to fetch their group.
  std::size_t prefetches = 0;  ///< Groups that were fetched before they were acquired.
  std::size_t evictions = 0;   ///< Groups that were evicted from the device.

  std::size_t bytes_to_device = 0;    ///< The bytes sent to the device.
  std::size_t bytes_from_device = 0;  ///< The bytes of writable blocks that were written back.
  std::size_t bytes_from_disk = 0;    ///< The bytes read from checkpoints and the spill file.
  std::size_t bytes_to_disk = 0;      ///< The bytes written to the spill file.

  /// The sum of `room_wait_time` and `stream_stall_time`.
  std::chrono::duration<double> stall_time{};

  std::size_t device_budget = 0;      ///< The device budget, in bytes.
  std::size_t device_bytes = 0;       ///< The part of the device budget that is in use.
  std::size_t peak_device_bytes = 0;  ///< The highest that `device_bytes` has been.
  std::size_t leased_bytes = 0;       ///< The part of `device_bytes` that leases still hold.
  std::size_t host_budget = 0;        ///< The host budget, in bytes.
  std::size_t host_bytes = 0;         ///< The part of the host budget that is in use.
  std::size_t peak_host_bytes = 0;    ///< The highest that `host_bytes` has been.
  std::size_t in_flight_bytes = 0;    ///< The bytes of the pager's unfinished transfers.
  std::size_t staging_bytes = 0;      ///< The device's staging memory, which no budget counts.

  /// How long acquisitions blocked the host while they waited for room. This costs nothing as long
  /// as their streams still have work to run.
  std::chrono::duration<double> room_wait_time{};
  /// How long streams stood idle, waiting for the data of their leases.
  std::chrono::duration<double> stream_stall_time{};
  std::size_t stream_stalls = 0;  ///< How often a stream stood idle in that way.

  friend bool operator==(const PagerStats&, const PagerStats&) = default;
};

/// Says whether a lease may change a writable block.
enum class LeaseMode : std::uint8_t {
  ReadWrite,  ///< The block may be changed, so it is written back when it is evicted.
  ReadOnly,   ///< The block is only read, so this lease causes no write-back.
};

/// Keeps a group of tensors on the device while it is held. Work that is submitted to the lease's
/// stream meanwhile runs after the data has arrived, and before the memory is reused. After the
/// lease is dropped, any new use of its views throws `InvalidState`, but work that was submitted
/// earlier still runs.
class [[nodiscard]] Lease {
 public:
  /// Takes over the lease of `other`.
  Lease(Lease&& other) noexcept;
  /// Drops the lease that this object held, and takes over that of `other`.
  Lease& operator=(Lease&& other) noexcept;
  /// Drops the lease, as `release` does.
  ~Lease();

  /// Returns the group's tensors, in the order in which they were added.
  [[nodiscard]] const NamedViews& views() const;
  /// Returns the tensor of that name. Throws `InvalidArgument` if the group has no such tensor.
  [[nodiscard]] BufferView at(std::string_view name) const;
  /// Returns the group's only tensor. Throws `InvalidArgument` if the group has several.
  [[nodiscard]] BufferView view() const;

  /// Returns an event that completes when the data has arrived on the device, or fails with the
  /// reason why it could not.
  [[nodiscard]] Event ready() const;

  /// Drops the lease now, without waiting for the stream's work.
  void release() noexcept;

 private:
  friend struct detail::Internal;
  explicit Lease(std::unique_ptr<detail::LeaseState> state) noexcept;

  std::unique_ptr<detail::LeaseState> state_;
};

/// Runs a model that is larger than a device's memory. A pager keeps named groups of tensors on the
/// device, in host memory or on disk, under byte budgets. It learns from the order of acquisitions
/// what to fetch ahead, and evicts what it expects to be needed last. Copies share one pager, which
/// may be used from any thread.
///
/// Adding a group moves no data. It throws `InvalidArgument` if the key is taken, and `OutOfMemory`
/// if the group is larger than the device budget.
class Pager {
 public:
  /// Makes a pager with no groups. Throws `Io` if the options name a spill directory that cannot be
  /// written, and `InvalidArgument` if the lease timeout is negative.
  explicit Pager(const Device& device, const PagerOptions& options = {});

  /// Adds a read-only group of a checkpoint's tensors. They are loaded with the dtype, slices,
  /// regions, read mode and `dequantize` of `options`. A tensor that is in several groups is stored
  /// and counted only once.
  void add(std::string_view key, const Checkpoint& checkpoint, List<std::string> names,
           const LoadOptions& options = {}) const;
  /// Adds a read-only group of named regions of a checkpoint's tensors, several of which may come
  /// from one tensor. Throws `InvalidArgument` if two parts have the same name, or if the options
  /// have slices or regions of their own.
  void add_parts(std::string_view key, const Checkpoint& checkpoint, List<GroupPart> parts,
                 const LoadOptions& options = {}) const;
  /// Adds a read-only group of one tensor with one axis, which holds the parts' elements end to
  /// end, as a fused weight holds the matrices that are stored for it. The parts' names are not
  /// used. Throws `InvalidArgument` if there are none, if they would load as different dtypes or as
  /// one narrower than a byte, or if only some of them are quantised.
  void add_joined(std::string_view key, const Checkpoint& checkpoint, List<GroupPart> parts,
                  const LoadOptions& options = {}) const;
  /// Adds a read-only group of one tensor, which is copied from `buffer` whenever it is fetched. No
  /// budget counts the buffer itself.
  void add(std::string_view key, const ImmutableHostTransferBuffer& buffer) const;
  /// Adds a group of one writable tensor, called a block, which starts as zeros. A block's contents
  /// are written back to the host or the disk when it is evicted.
  void add(std::string_view key, const Shape& shape, DType dtype) const;

  /// Removes a group and discards its contents. Existing leases on it stay valid. Throws
  /// `InvalidArgument` if there is no such group.
  void remove(std::string_view key) const;
  /// Returns whether the pager has a group with that key.
  [[nodiscard]] bool contains(std::string_view key) const;

  /// Asks for a group to be fetched as soon as there is room, and does not wait for it. Throws
  /// `InvalidArgument` if there is no such group.
  void prefetch(std::string_view key) const;
  /// Withdraws a `prefetch`, and returns whether that was in time to avoid the transfer. If it was
  /// not, the group can be evicted like any other.
  bool cancel_prefetch(std::string_view key) const;

  /// Leases a group, fetching it if necessary, and makes `stream` wait for its arrival. The call
  /// blocks only to wait for room, which dropped leases and the pager's own transfers free. While
  /// it waits, it polls `stop` on this thread, about ten times a second or more.
  ///
  /// Throws `InvalidArgument` for an unknown key, `DeviceMismatch` for a stream of another device,
  /// `OutOfMemory` if not enough room can be freed, and `Cancelled` if it is stopped. Throws `Io`
  /// if an evicted block cannot be written back, in which case no block is lost.
  Lease acquire(std::string_view key, const Stream& stream, LeaseMode mode = LeaseMode::ReadWrite,
                const StopToken& stop = {}) const;
  /// Leases all of several groups or none of them, and blocks and throws as `acquire` does. The
  /// missing groups are fetched together, so they may fail together. The leases are in the order of
  /// `keys`.
  [[nodiscard]] std::vector<Lease> acquire_all(List<std::string> keys, const Stream& stream,
                                               LeaseMode mode = LeaseMode::ReadWrite,
                                               const StopToken& stop = {}) const;
  /// Leases a group only if it has already arrived on the device and no thread is waiting for
  /// leases to be dropped, and otherwise returns nothing. It never waits for room or fetches the
  /// group.
  [[nodiscard]] std::optional<Lease> try_acquire(std::string_view key, const Stream& stream,
                                                 LeaseMode mode = LeaseMode::ReadWrite) const;

  /// Blocks until the pager's own transfers are complete.
  void synchronize() const;

  /// Returns the device that the groups are fetched to.
  [[nodiscard]] Device device() const;
  /// Returns the pager's counters and its current use of memory.
  [[nodiscard]] PagerStats stats() const;

 private:
  std::shared_ptr<detail::Residency> residency_;
};

/// Returns the name of the policy.
[[nodiscard]] std::string to_string(PagerPolicy policy);
/// Describes the options as text, without blocking.
[[nodiscard]] std::string to_string(const PagerOptions& options);
/// Describes the statistics as text, without blocking.
[[nodiscard]] std::string to_string(const PagerStats& stats);
/// Returns the name of the mode.
[[nodiscard]] std::string to_string(LeaseMode mode);
/// Describes the lease as text, without blocking.
[[nodiscard]] std::string to_string(const Lease& lease);
/// Describes the pager as text, without blocking.
[[nodiscard]] std::string to_string(const Pager& pager);

}  // namespace ferry

#pragma GCC visibility pop
