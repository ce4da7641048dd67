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

/// Where pages are when they are not on the device, and the transfers there and back. It is called
/// under the pager's lock, and never blocks.
///
/// A block's last good copy is dropped only once a transfer is known to have made another.
class Backing {
 public:
  /// Transfers are counted in `stats`.
  Backing(OpenDevice& device, std::shared_ptr<Ledger> ledger, std::filesystem::path spill_directory,
          PagerStats& stats, DeferringMutex& pagers_lock);

  /// Takes note of a new page.
  void add(const Page& page) noexcept;

  /// Has a GPU set memory aside for the fetches and saves to come. Allocating and pinning are slow,
  /// so it lets go of the pager's lock meanwhile.
  void set_memory_aside(std::unique_lock<DeferringMutex>& held) noexcept;
  /// Whether another thread is doing that for the device's memory.
  [[nodiscard]] bool is_growing() const noexcept { return device_memory_.is_growing(); }

  /// Whether a requested prefetch may start now. If not, it may once a transfer has ended.
  [[nodiscard]] bool admits_request(std::span<Page* const> pages) {
    return to_device_.admits_request(pages);
  }

  /// Allocates pages on the device, for which the budget has room, and starts to fill them. Unless
  /// it `may_grow` the memory that is set aside, it returns false if the gaps in that are too
  /// small. Then, or if it throws, none is allocated.
  bool fetch(std::span<Page* const> pages, FetchReason reason, bool may_grow);

  enum class Progress : std::uint8_t {
    Saved,      ///< Its device memory may go.
    Pending,    ///< It is on its way, or still in use.
    Congested,  ///< No block can set out until other transfers have ended.
  };

  /// Takes the next step to save a dirty block. It is called again after each change to the ledger.
  Progress save(Page& page);

  /// Takes note of the saves that have ended. Returns the error of one that failed.
  Failure reap() noexcept;

  /// Drops every copy of a page.
  void forget(Page& page) noexcept;

 private:
  /// A transfer to the host, or to the disk if there is no target.
  struct Save {
    std::shared_ptr<Page> page;
    std::uint64_t version;
    std::shared_ptr<Storage> target;
    std::shared_ptr<Operation> operation;
  };

  /// The place of a removed block in the spill file.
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

  std::list<Page*> on_host_;  // Those that can be dropped first, then blocks from the oldest on.
  std::size_t listed_bytes_ = 0;
  std::shared_ptr<SpillFile> spill_;
  std::vector<Forgotten> forgotten_;
};

}  // namespace ferry::detail
