#include "runtime/tracker.hpp"

#include <algorithm>
#include <functional>
#include <mutex>

#include "runtime/operation.hpp"

namespace ferry::detail {
namespace {

/// Records of finished work are dropped each time the number of records doubles. That costs a
/// constant amount for each operation, and a retiring operation need not take the lock.
constexpr std::size_t next_cleanup(std::size_t live) { return 2 * live + 8; }

/// Adding an entry to the map costs about as much as this many comparisons of runs.
constexpr std::size_t comparisons_per_entry = 8;

/// A read is wide if it spans this many entries. Every write examines all the wide reads, so their
/// number is limited.
constexpr std::size_t entries_in_wide_read = 16;
constexpr std::size_t most_wide_reads = 8;

constexpr Range all_addresses{0, UINT64_MAX};

bool is_complete(const std::shared_ptr<Operation>& operation) noexcept {
  return !operation || operation->is_complete();
}

/// `later` is null for an access by the host.
bool is_on_stream_of(const Operation* later, const Operation& earlier) noexcept {
  return later != nullptr && later->shares_stream_with(earlier);
}

bool may_hold_up(const Operation* later, const std::shared_ptr<Operation>& earlier) noexcept {
  return !is_complete(earlier) && !is_on_stream_of(later, *earlier);
}

}  // namespace

void Tracker::Users::add_reader(const std::shared_ptr<Operation>& reader) {
  // An operation that follows a stream's latest reader follows its earlier readers too.
  if (!readers.empty() && readers.back()->shares_stream_with(*reader)) {
    readers.back() = reader;
    return;
  }
  if (readers.size() >= prune_at) {
    readers.truncate(std::remove_if(readers.begin(), readers.end(), is_complete));
    prune_at = next_cleanup(readers.size());
  }
  readers.push_back(reader);
}

bool Tracker::Users::finished() const noexcept {
  return is_complete(writer) && std::ranges::all_of(readers, is_complete);
}

template <class Visit>
std::size_t Tracker::for_each_conflict(const ByteSet& bytes, bool writes, const Operation* later,
                                       Visit visit) {
  if (!list_.empty()) shorten_list();
  for (const Listed& earlier : list_) {
    ++comparisons_;
    if (!(writes || earlier.writes) || (bytes.bounds() & earlier.bytes.bounds()).empty() ||
        !may_hold_up(later, earlier.operation)) {
      continue;
    }
    comparisons_ += std::min(bytes.run_count(), earlier.bytes.run_count());
    if (bytes.intersects(earlier.bytes)) visit(earlier.operation);
  }

  for (const WideRead& read : wide_reads_) {
    if (writes && may_hold_up(later, read.reader) && bytes.intersects(read.range))
      visit(read.reader);
  }

  if (!bytes.has_gaps() || users_.size() <= bytes.run_count()) {
    return search_map(bytes, writes, later, visit);
  }
  std::size_t entries = 0;
  bytes.for_each_run([&](Range run) { entries += search_map(run, writes, later, visit); });
  return entries;
}

template <class Visit>
std::size_t Tracker::search_map(const ByteSet& bytes, bool writes, const Operation* later,
                                Visit visit) {
  std::size_t entries = 0;
  users_.for_each(bytes.bounds(), [&](Range piece, const Users& users) {
    ++entries;
    const auto consider = [&](const std::shared_ptr<Operation>& earlier) {
      if (may_hold_up(later, earlier) && (!bytes.has_gaps() || bytes.intersects(piece)))
        visit(earlier);
    };
    // Every reader follows the writer. So if a reader is on `later`'s stream, `later` does too.
    if (users.readers.empty() || !is_on_stream_of(later, *users.readers.back()))
      consider(users.writer);
    if (writes) std::ranges::for_each(users.readers, consider);
  });
  // Finished entries are erased, so that the next access to these bytes need not walk over them. If
  // there are only a few they stay, because the access being recorded can reuse them.
  if (entries > (later != nullptr ? 2U : 0U))
    users_.erase_if(bytes.bounds(), std::mem_fn(&Users::finished));
  return entries;
}

void Tracker::shorten_list() {
  std::erase_if(list_, [](const Listed& listed) { return listed.operation->is_complete(); });
  std::size_t runs = 0;
  for (const Listed& listed : list_) runs += listed.bytes.run_count();
  if (comparisons_ < comparisons_per_entry * runs) return;
  // If this throws, the list stays as it is. Adding part of it to the map a second time is
  // harmless.
  for (const Listed& listed : list_) {
    listed.bytes.for_each_run([&](Range run) { add_to_map(listed.operation, run, listed.writes); });
  }
  list_.clear();
  comparisons_ = 0;
}

void Tracker::add_to_map(const std::shared_ptr<Operation>& operation, Range range, bool writes) {
  if (writes) {
    users_.assign(range, {operation});
  } else {
    users_.update(range, [&](Range /*piece*/, Users& users) { users.add_reader(operation); });
  }
}

std::size_t Tracker::follow_conflicts(Operation& operation, const ByteSet& bytes, bool writes) {
  return for_each_conflict(
      bytes, writes, &operation,
      [&](const std::shared_ptr<Operation>& earlier) { operation.follow(*earlier, Link::Order); });
}

bool Tracker::repeat_wide_read(const std::shared_ptr<Operation>& reader, Range range) {
  for (WideRead& earlier : wide_reads_) {
    if (earlier.range != range || !reader->shares_stream_with(*earlier.reader)) continue;
    for (const ByteSet& written : earlier.written_since) follow_conflicts(*reader, written, false);
    earlier = {reader, range, {}};
    return true;
  }
  return false;
}

void Tracker::order(const std::shared_ptr<Operation>& operation, const ByteSet& bytes,
                    bool writes) {
  if (users_.size() >= sweep_at_) {
    users_.erase_if(all_addresses, std::mem_fn(&Users::finished));
    sweep_at_ = next_cleanup(users_.size());
  }
  const bool may_be_wide = !writes && !bytes.has_gaps();
  if (!wide_reads_.empty()) {
    std::erase_if(wide_reads_, [](const WideRead& read) { return read.reader->is_complete(); });
    if (may_be_wide && repeat_wide_read(operation, bytes.bounds())) return;
    for (WideRead& read : wide_reads_) {
      if (!writes || (bytes.bounds() & read.range).empty()) continue;
      read.written_since.push_back(bytes.clipped(read.range));
    }
  }

  const std::size_t entries = follow_conflicts(*operation, bytes, writes);
  if (may_be_wide && entries >= entries_in_wide_read && wide_reads_.size() < most_wide_reads) {
    wide_reads_.push_back({operation, bytes.bounds(), {}});
  } else if (bytes.has_gaps() || !list_.empty()) {
    list_.push_back({operation, bytes, writes});
  } else {
    add_to_map(operation, bytes.bounds(), writes);
  }
}

bool Tracker::is_clear(Range range, bool writes) noexcept {
  bool clear = !marked_.load(std::memory_order_relaxed);
  if (has_no_records()) return clear;
  try {
    for_each_conflict(range, writes, nullptr, [&](const auto& /*earlier*/) { clear = false; });
  } catch (const std::bad_alloc&) {
    return false;
  }
  return clear;
}

void Tracker::find_pending(const ByteSet& bytes, bool writes,
                           std::vector<std::shared_ptr<Operation>>& pending) {
  const std::lock_guard lock(lock_);
  if (has_no_records()) return;
  for_each_conflict(bytes, writes, nullptr, [&](const std::shared_ptr<Operation>& earlier) {
    if (pending.empty() || pending.back() != earlier) pending.push_back(earlier);
  });
}

Failure Tracker::failure_in(Range range) noexcept {
  if (!marked_.load(std::memory_order_acquire)) return nullptr;
  const std::lock_guard lock(lock_);
  Failure first = (range & unrecorded_.range).empty() ? nullptr : unrecorded_.failure;
  marks_.for_each(range, [&](Range /*piece*/, const Failure& failure) {
    if (!first) first = failure;
  });
  return first;
}

void Tracker::find_marks(Range range, std::vector<Mark>& found) {
  if (!marked_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(lock_);
  if (const Range part = range & unrecorded_.range; !part.empty()) {
    found.push_back({part, unrecorded_.failure});
  }
  marks_.for_each(range, [&](Range piece, const Failure& failure) {
    found.push_back({piece & range, failure});
  });
}

void Tracker::mark(Range range, const Failure& failure) noexcept {
  const std::lock_guard lock(lock_);
  if (attempt([&] { marks_.assign(range, failure); })) {
    unrecorded_ = {unrecorded_.failure ? unrecorded_.range | range : range, failure};
  }
  marked_.store(true, std::memory_order_release);
}

void Tracker::clear_marks(Range range) noexcept {
  if (!marked_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(lock_);
  // If this fails, the marks stay: an error, but never wrong bytes.
  attempt([&] { marks_.erase(range); });
  if (range.contains(unrecorded_.range)) unrecorded_ = {};
  marked_.store(!marks_.empty() || unrecorded_.failure, std::memory_order_release);
}

}  // namespace ferry::detail
