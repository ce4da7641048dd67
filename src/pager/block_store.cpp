#include "pager/block_store.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/checked.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/file_pipeline.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {
namespace {

constexpr const char* store_name = "BlockCache::store";
constexpr const char* load_name = "BlockCache::load";

/// The transfer of one `store` call. If it fails, its blocks are reported as lost.
class StoreTransfer final : public Transfer {
 public:
  StoreTransfer(const Timeline& timeline, Plan&& plan, UnwrittenBlocks blocks)
      : Transfer(timeline, std::move(plan)), blocks_(std::move(blocks)) {}

 private:
  void release(const Failure& failure) noexcept override {
    Transfer::release(failure);
    if (!failure) blocks_->confirm();
    blocks_.reset();
  }

  /// The keys can be loaded from the moment of the call, while their slots still hold other keys.
  [[nodiscard]] bool marks_if_withdrawn() const noexcept override { return true; }

  std::optional<UnwrittenBlocks> blocks_;
};

/// Allocates the device's transfer memory if there is enough, and otherwise pageable memory.
std::shared_ptr<Storage> allocate_host_slots(OpenDevice& device, std::size_t size) {
  if (const auto& transfer = device.description().transfer; transfer && &device != &host_device()) {
    try {
      return Storage::allocate_transfer(device, *transfer, size);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::OutOfMemory) throw;
    }
  }
  return Storage::allocate(host_device(), {size, Storage::any_usage}, Pool::Policy::Frugal);
}

std::size_t slots_within(std::size_t budget, const BlockLayers& layers) noexcept {
  return std::min<std::size_t>(budget, INT64_MAX) / layers.block_bytes();
}

void check_one_id_each(const char* operation, BlockStore::Keys keys, Indices blocks) {
  if (keys.size() == blocks.size()) return;
  fail(ErrorCode::InvalidArgument, operation, ": there are ", keys.size(), " keys but ",
       blocks.size(), " block ids");
}

}  // namespace

/// Operations that a timeline has accepted, and which must therefore be started even if an
/// exception follows. The destructor starts them.
class BlockStore::AcceptedWork {
 public:
  AcceptedWork() = default;
  AcceptedWork(const AcceptedWork&) = delete;
  AcceptedWork& operator=(const AcceptedWork&) = delete;
  ~AcceptedWork() {
    for (auto& operation : operations_) Operation::start(std::move(operation));
  }

  void accept(Timeline& timeline, const std::shared_ptr<Operation>& operation, Link link,
              std::span<const std::shared_ptr<Operation>> awaited = {}) {
    operations_.reserve(operations_.size() + 1);
    timeline.accept(operation, awaited, link);
    operations_.push_back(operation);
  }

 private:
  SmallVector<std::shared_ptr<Operation>, 1> operations_;
};

BlockStore::BlockStore(std::span<const BufferView> layers, const BlockCacheOptions& options)
    : layers_(layers, options.block_axis),
      index_(slots_within(options.host_budget, layers_),
             slots_within(options.disk_budget, layers_)),
      stats_{.host_budget = options.host_budget, .disk_budget = options.disk_budget} {
  const std::size_t host_size = slots_within(options.host_budget, layers_) * layers_.block_bytes();
  const std::size_t disk_size = slots_within(options.disk_budget, layers_) * layers_.block_bytes();
  if (host_size == 0 && disk_size == 0) {
    fail(ErrorCode::InvalidArgument, "BlockCache: a block has ", layers_.block_bytes(),
         " bytes, but host_budget is ", options.host_budget, " and disk_budget is ",
         options.disk_budget);
  }
  if (disk_size > 0) {
    file_ = std::make_shared<SpillFile>(options.directory.empty() ? SpillFile::default_folder()
                                                                  : options.directory);
    disk_slots_ = Storage::stand_in(disk_size);
  }
  if (host_size > 0) host_slots_ = allocate_host_slots(layers_.device(), host_size);
}

Event BlockStore::store(Keys keys, Indices blocks, Timeline& timeline) {
  check_one_id_each(store_name, keys, blocks);
  std::vector<Access> reads = layers_.accesses(store_name, blocks, false, timeline);
  std::vector<BlockSpill> spills;
  spills.reserve(keys.size());
  std::shared_ptr<Operation> transfer;
  {
    AcceptedWork accepted;
    const auto lock = enter();
    for (const BlockKey& key : keys) {
      // Old versions go first, or a late key's old slot could keep an earlier key from being
      // placed.
      if (!index_.is_held(key)) index_.erase(key);
    }
    index_.hold(keys);
    const Failure failure = attempt([&] {
      const Batch batch = place(keys, blocks, spills);
      const auto last_direct = accept_disk_writes(spills, batch.on_disk, timeline, accepted);
      transfer = make_store(batch, timeline);
      for (Access& read : reads) transfer->declare(std::move(read));
      timeline.accept(transfer);
      if (last_direct) transfer->follow_or_fail(*last_direct, Link::Order);
      stats_.bytes_to_host += batch.on_host.size() * layers_.block_bytes();
      stats_.bytes_to_disk += (spills.size() + batch.on_disk.size()) * layers_.block_bytes();
    });
    if (failure) {
      // These slots may still hold the bytes of other keys.
      for (const BlockKey& key : keys) index_.erase(key);
      for (const BlockSpill& spill : spills) index_.erase(spill.block.key);
    }
    index_.release(keys);
    throw_if(failure);
  }
  return timeline.start(std::move(transfer));
}

/// A key that appears twice is placed at its first position, and stores the block of its last.
BlockStore::Batch BlockStore::place(Keys keys, Indices blocks, std::vector<BlockSpill>& spills) {
  std::unordered_map<BlockKey, std::int64_t, BlockKeyHash> unplaced(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) unplaced.insert_or_assign(keys[i], blocks[i]);
  Batch batch;
  for (const BlockKey& key : keys) {
    const auto entry = unplaced.extract(key);
    if (entry.empty()) continue;
    if (const auto copy = index_.place(key, spills)) batch.add({entry.mapped(), *copy});
  }
  std::erase_if(spills,
                [this](const BlockSpill& spill) { return !index_.is_current(spill.block); });
  return batch;
}

/// Gives each block its own write on a private stream, so that a failure loses no other block and
/// does not fail the caller's stream. Returns the last write that reads the layers, or null.
std::shared_ptr<Operation> BlockStore::accept_disk_writes(std::span<const BlockSpill> spills,
                                                          std::span<const Pair> direct,
                                                          Timeline& timeline,
                                                          AcceptedWork& accepted) const {
  if (spills.empty() && direct.empty()) return nullptr;
  Timeline disk(host_device());
  const std::size_t size = layers_.block_bytes();
  for (const auto& [host_slot, copy] : spills) {
    const Move move =
        Move::bytes(*disk_slots_, copy.slot * size, *host_slots_, host_slot * size, size);
    const auto write = make_disk_write(copy, {move}, disk);
    write->declare(slot_access(BlockTier::Host, host_slot, false));
    accepted.accept(disk, write, Link::Order);
  }
  if (direct.empty()) return nullptr;

  const std::shared_ptr<Operation> reached = timeline.make_barrier();
  accepted.accept(timeline, reached, Link::Stream);
  std::shared_ptr<Operation> write;
  for (const auto& [block, copy] : direct) {
    const BlockAndSlot one{block, copy.slot};
    write = make_disk_write(copy, layers_.moves({&one, 1}, Side::Dst, nullptr), disk);
    for (Access& read : layers_.accesses(store_name, {&block, 1}, false, timeline)) {
      write->declare(std::move(read));
    }
    accepted.accept(disk, write, Link::Order, {&reached, 1});
  }
  return write;
}

std::shared_ptr<Operation> BlockStore::make_disk_write(const CachedBlock& copy,
                                                       std::vector<Move> moves,
                                                       const Timeline& disk) const {
  std::vector<FileMove> parts;
  parts.reserve(moves.size());
  for (Move& move : moves) parts.push_back(FileMove::make(std::move(move), Side::Dst, 0).value());
  auto write = make_blocking("spill", disk,
                             [file = file_, parts = std::move(parts),
                              unwritten = UnwrittenBlocks(lost_, {copy})]() mutable {
                               write_tensors(*file, parts);
                               unwritten.confirm();
                             });
  write->declare(slot_access(BlockTier::Disk, copy.slot, true));
  return write;
}

std::shared_ptr<Operation> BlockStore::make_store(const Batch& batch,
                                                  const Timeline& timeline) const {
  std::list<CachedBlock> copies;
  for (const Pair& pair : batch.on_host) copies.push_back(pair.copy);
  for (const Pair& pair : batch.on_disk) copies.push_back(pair.copy);
  auto transfer =
      std::make_shared<StoreTransfer>(timeline, plan_on_host(batch.on_host, Side::Dst, timeline),
                                      UnwrittenBlocks(lost_, std::move(copies)));
  for (const Pair& pair : batch.on_host) {
    transfer->declare(slot_access(BlockTier::Host, pair.copy.slot, true));
  }
  return transfer;
}

Event BlockStore::load(Keys keys, Indices blocks, Timeline& timeline) {
  check_one_id_each(load_name, keys, blocks);
  std::vector<Access> writes = layers_.accesses(load_name, blocks, true, timeline);
  const std::vector<bool> is_last = last_occurrences(blocks, layers_.block_count());

  auto lock = enter();
  Batch batch;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const CachedBlock& copy = find(load_name, keys, i);
    if (is_last[i]) batch.add({blocks[i], copy});
  }
  std::shared_ptr<Operation> transfer = make_load(batch, timeline);
  for (const auto* pairs : {&batch.on_host, &batch.on_disk}) {
    for (const auto& [block, copy] : *pairs) {
      transfer->declare(slot_access(copy.tier, copy.slot, false));
    }
  }
  for (Access& write : writes) transfer->declare(std::move(write));
  index_.hold(keys);
  index_.release(keys);  // This makes the keys the most recently used.
  timeline.accept(transfer);
  stats_.host_hits += batch.on_host.size();
  stats_.disk_hits += batch.on_disk.size();
  lock.unlock();
  return timeline.start(std::move(transfer));
}

std::shared_ptr<Operation> BlockStore::make_load(const Batch& batch,
                                                 const Timeline& timeline) const {
  Plan from_host = plan_on_host(batch.on_host, Side::Src, timeline);
  if (batch.on_disk.empty()) return make_transfer(timeline, std::move(from_host));

  std::vector<FileRead> reads;  // For each block in turn, one for each layer.
  for (const auto& [block, copy] : batch.on_disk) {
    const BlockAndSlot one{block, copy.slot};
    for (Move& move : layers_.moves({&one, 1}, Side::Src, nullptr)) {
      reads.push_back(
          {&file_->file(), "in the block cache", FileMove::make(std::move(move), Side::Src, 0)});
    }
  }
  return make_blocking(
      "load blocks", timeline,
      [from_host = std::move(from_host), queues = Queues(timeline), reads = std::move(reads),
       pairs = batch.on_disk, layers = layers_.count(), file = file_, lost = lost_]() mutable {
        from_host.run(queues);
        // If there is no memory to record the loss, the key stays, and its next load tries again.
        const auto lose = [&](const Pair& pair) {
          attempt([&] {
            std::list unread{pair.copy};
            lost->add(unread);
          });
        };
        read_tensors(reads, {}, [&](std::size_t read, const Failure& failure) {
          if (failure) lose(pairs[read / layers]);
        });
        const Failure unwritten = attempt([&] { file->check_written(); });
        if (unwritten) std::ranges::for_each(pairs, lose);
        throw_if(unwritten);
      });
}

Plan BlockStore::plan_on_host(std::span<const Pair> pairs, Side slots_side,
                              const Timeline& timeline) const {
  std::vector<BlockAndSlot> blocks;
  blocks.reserve(pairs.size());
  for (const auto& [block, copy] : pairs) blocks.push_back({block, copy.slot});
  Plan plan(timeline.device());
  for (Move& move : layers_.moves(blocks, slots_side, host_slots_.get())) plan.add(std::move(move));
  return plan;
}

Access BlockStore::slot_access(BlockTier tier, std::size_t slot, bool writes) const {
  const std::size_t size = layers_.block_bytes();
  return {tier == BlockTier::Host ? host_slots_ : disk_slots_,
          {slot * size, (slot + 1) * size},
          writes};
}

std::size_t BlockStore::match(Keys keys) {
  const auto lock = enter();
  const auto is_absent = [this](const BlockKey& key) { return index_.find(key) == nullptr; };
  const std::size_t count = as_size(std::ranges::find_if(keys, is_absent) - keys.begin());
  stats_.misses += keys.size() - count;
  return count;
}

void BlockStore::hold(Keys keys) {
  const auto lock = enter();
  for (std::size_t i = 0; i < keys.size(); ++i) find("BlockCache::hold", keys, i);
  index_.hold(keys);
}

void BlockStore::release(Keys keys) noexcept {
  if (fork_stamp_.inherited()) return;
  const std::lock_guard lock(mutex_);
  index_.release(keys);
}

BlockCacheStats BlockStore::stats() {
  const auto lock = enter();
  BlockCacheStats now = stats_;
  const std::size_t size = layers_.block_bytes();
  now.host_evictions = index_.evictions_from(BlockTier::Host);
  now.disk_evictions = index_.evictions_from(BlockTier::Disk);
  now.bytes_from_host = now.host_hits * size;
  now.bytes_from_disk = now.disk_hits * size;
  now.host_bytes = index_.blocks_in(BlockTier::Host) * size;
  now.disk_bytes = index_.blocks_in(BlockTier::Disk) * size;
  return now;
}

std::unique_lock<std::mutex> BlockStore::enter() {
  // The parent shares the file with the child, and goes on reusing its slots.
  if (fork_stamp_.inherited()) {
    fail(ErrorCode::InvalidState,
         "BlockCache: it was made before fork(), so the child cannot use it");
  }
  std::unique_lock lock(mutex_);
  for (const CachedBlock& block : lost_->take()) {
    if (!index_.is_current(block)) continue;
    index_.erase(block.key);
    ++stats_.losses;
  }
  return lock;
}

const CachedBlock& BlockStore::find(const char* operation, Keys keys, std::size_t position) const {
  if (const CachedBlock* block = index_.find(keys[position])) return *block;
  fail(ErrorCode::InvalidArgument, operation, ": key ", to_string(keys[position]), " at position ",
       position, " is not in the cache");
}

}  // namespace ferry::detail
