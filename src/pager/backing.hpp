#pragma once

#include <deque>
#include <filesystem>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <ferry/pager.hpp>

#include "pager/deferring_mutex.hpp"
#include "pager/fetch_queues.hpp"
#include "pager/ledger.hpp"
#include "pager/page.hpp"
#include "pager/page_allocator.hpp"
#include "pager/spill_file.hpp"
#include "runtime/timeline.hpp"

namespace ferry::detail {

/// Keeps the copies of pages that are off the device, in host memory or on disk, and runs the
/// transfers to and from the device. It is called under the pager's lock, and never waits for a
/// transfer.
///
/// A block's last good copy is dropped only once a transfer is known to have made another.
class Backing {
 public:
  /// Transfers are counted in `stats`.
  Backing(OpenDevice& device, std::shared_ptr<Ledger> ledger, std::filesystem::path spill_directory,
          PagerStats& stats, DeferringMutex& pagers_lock);

  /// Counts a new page towards the memory to reserve.
  void add(const Page& page) noexcept;

  /// On a GPU, reserves device and pinned memory for later fetches and saves. Allocating and
  /// pinning are slow, so this releases the pager's lock meanwhile.
  void set_memory_aside(std::unique_lock<DeferringMutex>& held) noexcept;
  /// Whether another thread is reserving device memory in `set_memory_aside`.
  [[nodiscard]] bool is_growing() const noexcept { return device_memory_.is_growing(); }

  /// Whether a requested prefetch may start now. If not, ask again when a transfer has ended.
  [[nodiscard]] bool admits_request(std::span<Page* const> pages) {
    return to_device_.admits_request(pages);
  }

  /// Allocates device memory for `pages`, and starts to fill it. The budget must have room for
  /// them. Returns false if the reserved memory has no gaps that are large enough, unless
  /// `may_grow` allows it to grow. If it returns false or throws, no page has been allocated.
  bool fetch(std::span<Page* const> pages, FetchReason reason, bool may_grow);

  enum class Progress : std::uint8_t {
    Saved,      ///< The block's device memory may be freed.
    Pending,    ///< The block is being saved, or is still in use.
    Congested,  ///< No save can start until other transfers have ended.
  };

  /// Takes the next step in saving a dirty block. Call it again after each change to the ledger.
  Progress save(Page& page);

  /// Processes the saves that have ended. Returns the first error among them, if any.
  Failure reap() noexcept;

  /// Drops a removed page's copies on the host and in the spill file.
  void forget(Page& page) noexcept;

 private:
  /// A save in flight: to `target` in host memory, or to the spill file if `target` is null.
  struct Save {
    std::shared_ptr<Page> page;
    std::uint64_t version;
    std::shared_ptr<Storage> target;
    std::shared_ptr<Operation> operation;
  };

  /// The space of a removed block in the spill file. It is freed once `reader` is complete.
  struct Forgotten {
    std::uint64_t offset;
    std::size_t size;
    std::shared_ptr<Operation> reader;
  };

  void start_fetch(std::span<Page* const> pages, Timeline& timeline);
  void start_read(std::span<Page* const> pages, Timeline& timeline);
  void start_decode(std::span<Page* const> pages, Timeline& timeline);
  void start_copy(std::span<Page* const> pages, Timeline& timeline);
  void save_to_host(Page& page);
  std::shared_ptr<Operation> save_to_disk(Page& page, const std::shared_ptr<Storage>& source);
  void finish(const Save& save);

  bool make_host_room(std::size_t bytes);
  std::shared_ptr<Storage> allocate_on_host(std::size_t bytes);
  void keep_on_host(Page& page, std::shared_ptr<Storage> copy);
  void unlist_from_host(Page& page) noexcept;
  void drop_from_host(Page& page) noexcept;

  void submit(Timeline& timeline, const std::shared_ptr<Operation>& operation, std::size_t bytes,
              std::shared_ptr<const void> held = nullptr);

  OpenDevice& device_;
  const std::shared_ptr<Ledger> ledger_;
  const std::filesystem::path spill_directory_;
  PagerStats& stats_;
  DeferringMutex& pagers_lock_;
  PageAllocator device_memory_;
  std::optional<PageAllocator> transfer_memory_;  // For copies on the host, if the device has any.

  bool has_stored_pages_ = false;

  FetchQueues to_device_;
  Timeline to_host_;
  Timeline to_disk_;
  std::deque<Save> host_saves_;
  std::deque<Save> disk_saves_;

  // Pages with a host copy, in eviction order: checkpoint tensors, then blocks from the oldest on.
  std::list<Page*> on_host_;
  std::size_t listed_bytes_ = 0;
  std::shared_ptr<SpillFile> spill_;
  std::vector<Forgotten> forgotten_;
};

}  // namespace ferry::detail
