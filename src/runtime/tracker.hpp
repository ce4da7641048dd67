#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include <ferry/detail/fwd.hpp>
#include <ferry/detail/small_vector.hpp>

#include "base/byte_set.hpp"
#include "base/error.hpp"
#include "base/parking.hpp"
#include "base/range_map.hpp"

namespace ferry::detail {

/// Records, for one range of addresses, which operations use which bytes, and which bytes failed
/// work left unwritten (*failure marks*). All views of those addresses share the tracker.
///
/// Conflicting operations run in order, and set and clear marks as they retire. So an operation
/// finds the marks that it would find in a sequential program.
///
/// Accesses are kept in a map of ranges, so finding a conflict is a search. An access with gaps
/// would need an entry for each run, which can cost more than the copy itself. Such an access goes
/// in a list instead, as do all later accesses, and each new access is compared with the whole
/// list. Usually the listed operations complete and are dropped. Once the comparisons have cost as
/// much as the entries would have, the list moves into the map. So the total cost stays linear in
/// the number of runs queued.
///
/// A *wide read* spans many entries, such as a read of a whole table whose rows are being written.
/// Wide reads are kept apart too. When a stream repeats one, only the bytes written since are
/// searched.
class Tracker {
 public:
  /// A range that failed work left unwritten, and that work's error.
  struct Mark {
    Range range;
    Failure failure;
  };

  /// An operation holds the locks of all its trackers while it is being ordered, so that every
  /// tracker sees two operations in the same order.
  void lock() noexcept { lock_.lock(); }
  void unlock() noexcept { lock_.unlock(); }

  /// Makes `operation` follow the earlier work that conflicts with this access, and records the
  /// access. The caller holds the lock.
  void order(const std::shared_ptr<Operation>& operation, const ByteSet& bytes, bool writes);

  /// Whether an access to `range` has nothing to wait for, and the tracker has no failure marks at
  /// all. The caller holds the lock.
  [[nodiscard]] bool is_clear(Range range, bool writes) noexcept;

  /// Appends the incomplete operations that conflict with an access. Some may appear twice.
  void find_pending(const ByteSet& bytes, bool writes,
                    std::vector<std::shared_ptr<Operation>>& pending);

  /// Returns the error of work that failed to write some of `range`, or null.
  [[nodiscard]] Failure failure_in(Range range) noexcept;
  void find_marks(Range range, std::vector<Mark>& found);
  void mark(Range range, const Failure& failure) noexcept;
  void clear_marks(Range range) noexcept;

 private:
  /// The operations that last used one range of the map.
  struct Users {
    std::shared_ptr<Operation> writer;
    SmallVector<std::shared_ptr<Operation>, 2> readers;  // Those that came after `writer`.
    std::size_t prune_at = 0;

    void add_reader(const std::shared_ptr<Operation>& reader);
    [[nodiscard]] bool finished() const noexcept;
  };

  struct Listed {
    std::shared_ptr<Operation> operation;
    ByteSet bytes;
    bool writes;
  };

  struct WideRead {
    std::shared_ptr<Operation> reader;
    Range range;
    std::vector<ByteSet> written_since;
  };

  [[nodiscard]] bool has_no_records() const noexcept {
    return users_.empty() && list_.empty() && wide_reads_.empty();
  }
  /// Visits the incomplete operations that conflict with an access. `later` is the operation that
  /// makes the access, or null for the host. Operations that its stream is known to follow already
  /// are left out. Returns the number of map entries examined.
  template <class Visit>
  std::size_t for_each_conflict(const ByteSet& bytes, bool writes, const Operation* later,
                                Visit visit);
  /// Does the part of `for_each_conflict` that concerns the map, by walking over all its entries
  /// within the bounds of `bytes`.
  template <class Visit>
  std::size_t search_map(const ByteSet& bytes, bool writes, const Operation* later, Visit visit);
  std::size_t follow_conflicts(Operation& operation, const ByteSet& bytes, bool writes);
  /// If this read repeats a wide read of the same stream, orders and records it and returns true.
  bool repeat_wide_read(const std::shared_ptr<Operation>& reader, Range range);
  /// Drops complete operations from the list, and moves the rest into the map once the comparisons
  /// have cost enough.
  void shorten_list();
  void add_to_map(const std::shared_ptr<Operation>& operation, Range range, bool writes);

  std::atomic<bool> marked_ = false;  // Lets work skip the lock where nothing has failed.

  SpinLock lock_;  // Guards everything below.
  RangeMap<Users> users_;
  std::size_t sweep_at_ = 0;
  std::vector<Listed> list_;     // Oldest first, and all later than the accesses in `users_`.
  std::size_t comparisons_ = 0;  // The cost of the comparisons since `list_` was last empty.
  std::vector<WideRead> wide_reads_;
  RangeMap<Failure> marks_;
  Mark unrecorded_;  // Spans all the marks that could not be added to `marks_` for lack of memory.
};

}  // namespace ferry::detail
