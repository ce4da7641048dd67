#include "pager/backing.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/checked.hpp"
#include "pager/callback_operation.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "transfer/file_pipeline.hpp"
#include "transfer/operand.hpp"
#include "transfer/plan.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {
namespace {

/// Enough saves in flight to keep the link and the disk busy. The number is bounded because each
/// change to the ledger looks at all of them.
constexpr std::size_t most_saves = 64;

/// Pinning this much takes about a tenth of a second.
constexpr std::size_t largest_pinning = 1024 * MiB;

Access whole(const std::shared_ptr<Storage>& storage, bool writes) {
  return {storage, {0, storage->size()}, writes};
}

BufferView bytes_of(const std::shared_ptr<Storage>& storage) {
  return view_of(storage, DType::U8, {storage->size()});
}

/// The read of one of a page's parts into `memory`, which is for the whole page.
FileRead read_into(const std::shared_ptr<Storage>& memory, const Page::Part& part) {
  const Selection& selection = part.selection;
  const BufferView place(Internal::make<Buffer>(memory), part.offset, selection.nbytes());
  return selection.into("Pager", place.typed(selection.dtype()).shaped(selection.shape()));
}

ReadMode read_mode_of(const Page* page) {
  return page->stored ? page->stored->mode : ReadMode::Buffered;
}

/// Groups `pages` by read mode, which reorders them, and calls `visit` for each group.
void for_each_read_mode(std::span<Page*> pages, FunctionRef<void(std::span<Page* const>)> visit) {
  while (!pages.empty()) {
    const auto others =
        std::ranges::partition(pages, [mode = read_mode_of(pages.front())](const Page* page) {
          return read_mode_of(page) == mode;
        });
    visit(pages.first(pages.size() - others.size()));
    pages = pages.last(others.size());
  }
}

struct PageReads {
  std::vector<FileRead> reads;
  std::vector<std::shared_ptr<const void>> files;  // Keeps the files open.
  std::shared_ptr<const SpillFile> spill_file;     // Null unless a read is from the spill file.
};

std::shared_ptr<Operation> make_page_in(const Timeline& timeline, ReadMode mode, PageReads work) {
  return make_blocking("page in", timeline, [mode, work = std::move(work)] {
    read_tensors(work.reads, {mode});
    if (work.spill_file) work.spill_file->check_written();
  });
}

/// Restores the failure marks that a block had when it was evicted, so that after the fetch,
/// readers of those bytes still fail.
void restore_marks(const Page& page) {
  for (const auto& [range, failure] : page.marks) {
    const auto marker = std::make_shared<Operation>(nullptr);
    marker->declare({page.memory, range, true});
    marker->skip(failure);
    Operation::order(marker);
    Operation::start(marker);
  }
}

}  // namespace

Backing::Backing(OpenDevice& device, std::shared_ptr<Ledger> ledger,
                 std::filesystem::path spill_directory, PagerStats& stats,
                 DeferringMutex& pagers_lock)
    : device_(device),
      ledger_(std::move(ledger)),
      spill_directory_(std::move(spill_directory)),
      stats_(stats),
      pagers_lock_(pagers_lock),
      device_memory_(device, MemoryLocation::Device, ledger_->device.budget),
      to_device_(device),
      to_host_(device),
      to_disk_(host_device()) {
  if (const auto& transfer = device.description().transfer) {
    transfer_memory_.emplace(device, transfer->location, ledger_->host.budget, largest_pinning);
  }
  if (!spill_directory_.empty()) spill_ = std::make_shared<SpillFile>(spill_directory_);
}

void Backing::add(const Page& page) noexcept {
  has_stored_pages_ |= page.stored.has_value();
  device_memory_.add_page(page.nbytes);
  if (transfer_memory_ && !page.given) transfer_memory_->add_page(page.host_bytes);
}

void Backing::set_memory_aside(std::unique_lock<DeferringMutex>& held) noexcept {
  if (device_memory_.grow_ahead(held, ledger_->device.used)) ledger_->note_change();
  if (transfer_memory_ && (has_stored_pages_ || device_memory_.overflows())) {
    transfer_memory_->grow_ahead(held, ledger_->host.used);
  }
}

bool Backing::fetch(std::span<Page* const> pages, FetchReason reason, bool may_grow) {
  // The largest pages are allocated first. Nothing is charged until all are allocated, because
  // undoing a charge is a change to the ledger, which would make the pager retry at once.
  std::vector<Page*> by_size(pages.begin(), pages.end());
  std::ranges::sort(by_size, std::greater(), &Page::nbytes);
  std::vector<std::shared_ptr<Storage>> memory;
  for (const Page* page : by_size) {
    memory.push_back(may_grow ? device_memory_.allocate(page->nbytes)
                              : device_memory_.try_allocate(page->nbytes));
    if (!memory.back()) return false;
  }
  try {
    for (std::size_t i = 0; i < by_size.size(); ++i) {
      by_size[i]->memory = ledger_->charge(ledger_->device, std::move(memory[i]));
    }
    start_fetch(pages, to_device_.assign(pages, reason));
  } catch (...) {
    for (Page* page : pages) page->memory.reset();
    throw;
  }
  return true;
}

void Backing::start_fetch(std::span<Page* const> pages, Timeline& timeline) {
  std::vector<Page*> on_disk;
  std::vector<Page*> encoded;
  for (Page* page : pages) {
    page->arrival.reset();
    if (page->stored && page->host && page->host->failure_in({0, page->host_bytes})) {
      drop_from_host(*page);
    }
    if (page->nbytes == 0) continue;
    if (page->is_decoded()) {
      encoded.push_back(page);
    } else if (page->is_only_on_disk()) {
      on_disk.push_back(page);
    }
  }
  for_each_read_mode(encoded, [&](std::span<Page* const> alike) { start_decode(alike, timeline); });
  for_each_read_mode(on_disk, [&](std::span<Page* const> alike) { start_read(alike, timeline); });
  start_copy(pages, timeline);
  for (const Page* page : pages) restore_marks(*page);
}

/// Fills the pages that no read or decode is filling: from their host copy, or else with zeros.
void Backing::start_copy(std::span<Page* const> pages, Timeline& timeline) {
  Plan plan(device_);
  std::vector<Page*> copied;
  std::size_t bytes = 0;
  for (Page* page : pages) {
    if (page->arrival || page->nbytes == 0) continue;
    const std::shared_ptr<Storage>& source = page->given ? page->given : page->host;
    plan.add(source ? Move::bytes(*page->memory, 0, *source, 0, page->nbytes)
                    : *fill_move("Pager", bytes_of(page->memory), 0));
    copied.push_back(page);
    if (source) bytes += page->nbytes;
  }
  if (copied.empty()) return;

  const std::shared_ptr<Operation> transfer = make_transfer(timeline, std::move(plan));
  for (Page* page : copied) {
    if (const auto& source = page->given ? page->given : page->host) {
      transfer->declare(whole(source, false));
    }
    transfer->declare(whole(page->memory, true));
    page->arrival = transfer;
  }
  submit(timeline, transfer, bytes);
  stats_.bytes_to_device += bytes;
}

/// Reads pages from disk. A checkpoint's tensor goes through the host, and stays there, if the host
/// budget has room. For a cyclic order of use, keeping the first tensors that come is optimal.
void Backing::start_read(std::span<Page* const> pages, Timeline& timeline) {
  PageReads work;
  std::vector<std::shared_ptr<Storage>> targets;
  std::size_t bytes = 0;
  for (Page* page : pages) {
    std::shared_ptr<Storage> target = page->memory;
    if (const auto& stored = page->stored) {
      if (ledger_->host.has_room(page->nbytes)) target = allocate_on_host(page->nbytes);
      for (const Page::Part& part : stored->parts) work.reads.push_back(read_into(target, part));
      work.files.push_back(stored->catalog);
    } else {
      const BufferView spilled = stored_view(DType::U8, {page->nbytes});
      work.reads.push_back(
          {&spill_->file(), "in the spill file",
           FileMove::from_file("Pager", bytes_of(target), spilled, *page->spill_offset)});
      work.spill_file = spill_;
    }
    targets.push_back(std::move(target));
    bytes += page->nbytes;
  }

  const auto read = make_page_in(timeline, read_mode_of(pages.front()), std::move(work));
  for (const auto& target : targets) read->declare(whole(target, true));
  submit(timeline, read, bytes);
  stats_.bytes_from_disk += bytes;

  for (std::size_t i = 0; i < pages.size(); ++i) {
    Page& page = *pages[i];
    if (targets[i] == page.memory) {
      page.arrival = read;
      stats_.bytes_to_device += page.nbytes;
    } else {
      keep_on_host(page, std::move(targets[i]));
    }
  }
}

/// Fetches quantised tensors. Their encoded tiles stay on the host if its budget has room, and are
/// decoded at each fetch.
void Backing::start_decode(std::span<Page* const> pages, Timeline& timeline) {
  PageReads work;
  std::vector<std::shared_ptr<Storage>> tiles;
  std::size_t bytes = 0;
  for (const Page* page : pages) {
    const bool is_kept = page->host != nullptr;
    const bool will_be_kept = !is_kept && ledger_->host.has_room(page->host_bytes);
    tiles.push_back(will_be_kept ? allocate_on_host(page->host_bytes) : page->host);
    for (const Page::Part& part : page->stored->parts) {
      work.reads.push_back(read_into(page->memory, part));
      work.reads.back().kept = {tiles.back().get(), is_kept, part.tiles_offset};
    }
    work.files.push_back(page->stored->catalog);
    bytes += page->nbytes;
  }

  const auto decode = make_page_in(timeline, read_mode_of(pages.front()), std::move(work));
  for (std::size_t i = 0; i < pages.size(); ++i) {
    decode->declare(whole(pages[i]->memory, true));
    if (tiles[i]) decode->declare(whole(tiles[i], !pages[i]->host));
  }
  submit(timeline, decode, bytes);
  stats_.bytes_to_device += bytes;

  for (std::size_t i = 0; i < pages.size(); ++i) {
    Page& page = *pages[i];
    page.arrival = decode;
    if (page.host) continue;
    stats_.bytes_from_disk += page.host_bytes;
    if (tiles[i]) keep_on_host(page, std::move(tiles[i]));
  }
}

Backing::Progress Backing::save(Page& page) {
  if (page.has_failed_to_arrive() || page.nbytes == 0) page.dirty = false;
  if (!page.dirty) return Progress::Saved;
  // Nothing else touches the memory by now, so the transfers need not be ordered against anything.
  if (page.write_back || page.claims > 0 || (page.arrival && !page.arrival->is_complete())) {
    return Progress::Pending;
  }
  if (host_saves_.size() + disk_saves_.size() >= most_saves) return Progress::Congested;
  drop_from_host(page);
  page.spilled = false;
  ++page.version;  // A spill that is still under way is of the older bytes.
  page.marks = page.memory->marks();
  if (page.nbytes > ledger_->host.budget) {
    page.write_back = save_to_disk(page, page.memory);
  } else if (make_host_room(page.nbytes)) {
    save_to_host(page);
  }
  if (!page.write_back) return Progress::Congested;
  stats_.bytes_from_device += page.nbytes;
  return Progress::Pending;
}

void Backing::save_to_host(Page& page) {
  const std::shared_ptr<Storage> target = allocate_on_host(page.nbytes);
  Plan plan(device_);
  plan.add(Move::bytes(*target, 0, *page.memory, 0, page.nbytes));
  const std::shared_ptr<Operation> transfer = make_transfer(to_host_, std::move(plan));
  transfer->declare(whole(target, true));
  host_saves_.push_back({page.shared_from_this(), page.version, target, transfer});
  try {
    submit(to_host_, transfer, page.nbytes, page.memory);
  } catch (...) {
    host_saves_.pop_back();
    throw;
  }
  page.write_back = transfer;
}

std::shared_ptr<Operation> Backing::save_to_disk(Page& page,
                                                 const std::shared_ptr<Storage>& source) {
  if (!spill_) spill_ = std::make_shared<SpillFile>(SpillFile::default_folder());
  // Writes to the file run in order, so only a read can still need a removed block's bytes.
  std::erase_if(forgotten_, [this](const Forgotten& block) {
    const bool unused = !block.reader || block.reader->is_complete();
    if (unused) spill_->free(block.offset, block.size);
    return unused;
  });
  if (!page.spill_offset) page.spill_offset = spill_->allocate(page.nbytes);
  const FileMove move = *FileMove::to_file("Pager", stored_view(DType::U8, {page.nbytes}),
                                           *page.spill_offset, bytes_of(source));
  auto write = make_blocking("spill", to_disk_,
                             [spill = spill_, move, source] { write_tensors(*spill, {&move, 1}); });
  disk_saves_.push_back({page.shared_from_this(), page.version, nullptr, write});
  try {
    submit(to_disk_, write, page.nbytes);
  } catch (...) {
    disk_saves_.pop_back();
    throw;
  }
  stats_.bytes_to_disk += page.nbytes;
  return write;
}

Failure Backing::reap() noexcept {
  Failure first;
  for (std::deque<Save>* saves : {&host_saves_, &disk_saves_}) {
    for (; !saves->empty() && saves->front().operation->is_complete(); saves->pop_front()) {
      const Save& save = saves->front();
      Failure failure = attempt([&] { finish(save); });
      if (!first) first = std::move(failure);
    }
  }
  return first;
}

void Backing::finish(const Save& save) {
  Page& page = *save.page;
  const Failure& failure = save.operation->failure();
  const bool from_device = page.write_back == save.operation;
  const bool current = save.version == page.version;
  if (from_device) page.write_back.reset();
  if (page.groups == 0) return;

  if (!from_device && page.host && !page.host_place) {
    // If newer bytes fail to be saved, the host's older copy is the only good one, so it is kept.
    if (failure || !current) keep_on_host(page, page.host);
    if (!failure && current) page.host.reset();
  }
  throw_if(failure);
  if (!current) return;
  if (save.target) {
    keep_on_host(page, save.target);
  } else {
    page.spilled = true;
  }
  if (from_device) page.dirty = false;
}

void Backing::forget(Page& page) noexcept {
  device_memory_.remove_page(page.nbytes);
  if (transfer_memory_ && !page.given) transfer_memory_->remove_page(page.host_bytes);
  drop_from_host(page);
  if (!page.spill_offset) return;
  // If this allocation fails, the block's space in the file is merely never reused.
  attempt([&] { forgotten_.push_back({*page.spill_offset, page.nbytes, page.arrival}); });
  page.spill_offset.reset();
}

/// Evicts host copies until `bytes` more fit in the budget. Returns whether there is room now. If
/// not, there will be once the transfers in flight have ended.
bool Backing::make_host_room(std::size_t bytes) {
  while (listed_bytes_ + bytes > ledger_->host.budget) {
    Page& page = *on_host_.front();
    const bool outdated =
        page.dirty && (!page.arrival || (page.arrival->is_complete() && !page.arrival->failure()));
    if (page.stored || page.spilled || outdated) {
      drop_from_host(page);
    } else {
      save_to_disk(page, page.host);
      unlist_from_host(page);
    }
  }
  return ledger_->host.has_room(bytes);
}

std::shared_ptr<Storage> Backing::allocate_on_host(std::size_t bytes) {
  std::shared_ptr<Storage> copy;
  if (transfer_memory_) {
    const Failure failure = attempt([&] { copy = transfer_memory_->allocate(bytes); });
    if (failure && failure->code() != ErrorCode::OutOfMemory) throw_if(failure);
  }
  if (!copy)
    copy = Storage::allocate(host_device(), {bytes, Storage::any_usage}, Pool::Policy::Frugal);
  return ledger_->charge(ledger_->host, std::move(copy));
}

void Backing::keep_on_host(Page& page, std::shared_ptr<Storage> copy) {
  page.host_place = on_host_.insert(page.stored ? on_host_.begin() : on_host_.end(), &page);
  listed_bytes_ += page.host_bytes;
  page.host = std::move(copy);
}

void Backing::unlist_from_host(Page& page) noexcept {
  if (!page.host_place) return;
  on_host_.erase(*std::exchange(page.host_place, std::nullopt));
  listed_bytes_ -= page.host_bytes;
}

void Backing::drop_from_host(Page& page) noexcept {
  unlist_from_host(page);
  page.host.reset();
}

/// Submits a transfer, and keeps `held` alive until it ends. The transfer follows the previous one
/// on `timeline`, but does not inherit its failure.
void Backing::submit(Timeline& timeline, const std::shared_ptr<Operation>& operation,
                     std::size_t bytes, std::shared_ptr<const void> held) {
  const auto done = std::make_shared<CallbackOperation>(
      [ledger = ledger_, bytes, held = std::move(held)]() mutable {
        held.reset();
        ledger->transfer_bytes -= bytes;
        --ledger->transfers;
        ledger->note_change();
      });
  // The start is deferred until the pager unlocks, because it may run the transfer, or call the
  // driver, on this thread.
  DeferringMutex::Tasks start;
  start.emplace_back([operation, done] {
    Operation::start(operation);
    CallbackOperation::start_after(done, {&operation, 1});
  });
  timeline.accept(operation, {}, Link::Order);
  ++ledger_->transfers;
  ledger_->transfer_bytes += bytes;
  pagers_lock_.defer(std::move(start));
}

}  // namespace ferry::detail
