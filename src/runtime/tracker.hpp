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

/// For one range of addresses: which work uses which bytes, and which bytes failed work did not
/// write. Every view of those addresses shares it.
///
/// Conflicting work runs in order, and sets and clears failure marks as it retires. So the marks
/// that work finds when it runs are those of a sequential program.
///
/// Accesses are kept in a map of ranges, where finding a conflict is a search. One with gaps would
/// take an entry for each run, which can cost more than the copy itself, so it goes in a list
/// instead, as does whatever comes after it. Each new access is compared with all in the list.
/// Usually they complete and leave it. If comparing has cost as much as the entries would have, the
/// list moves into the map. So the cost stays linear in the runs of the work queued.
///
/// A read that spans many entries, as of a whole table whose rows are being written, is kept
/// apart too. When its stream repeats it, only what has been written since is searched.
class Tracker {
 public:
  struct Mark {
    Range range;
    Failure failure;
  };

  /// An operation holds all of its trackers while it is ordered, so that two operations meet in the
  /// same order everywhere.
  void lock() noexcept { lock_.lock(); }
  void unlock() noexcept { lock_.unlock(); }

  /// Makes `operation` follow the earlier work that conflicts, and records it. The caller has the
  /// lock.
  void order(const std::shared_ptr<Operation>& operation, const ByteSet& bytes, bool writes);

  /// Whether an access has nothing to wait for and no failure to meet. The caller has the lock.
  [[nodiscard]] bool is_clear(Range range, bool writes) noexcept;

  /// Adds the incomplete work that conflicts with an access, some of it perhaps twice.
  void find_pending(const ByteSet& bytes, bool writes,
                    std::vector<std::shared_ptr<Operation>>& pending);

  /// The error of work that failed to write any of `range`.
  [[nodiscard]] Failure failure_in(Range range) noexcept;
  void find_marks(Range range, std::vector<Mark>& found);
  void mark(Range range, const Failure& failure) noexcept;
  void clear_marks(Range range) noexcept;

 private:
  struct Users {
    std::shared_ptr<Operation> writer;
    SmallVector<std::shared_ptr<Operation>, 2> readers;  // Since the writer.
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
  /// Visits the incomplete work that conflicts with an access. If the access is `later`'s, what its
  /// stream is known to follow already is left out. Returns how many of the map's entries it met.
  template <class Visit>
  std::size_t for_each_conflict(const ByteSet& bytes, bool writes, const Operation* later,
                                Visit visit);
  /// The same for the map alone, by a walk over all its entries within the bounds.
  template <class Visit>
  std::size_t search_map(const ByteSet& bytes, bool writes, const Operation* later, Visit visit);
  std::size_t follow_conflicts(Operation& operation, const ByteSet& bytes, bool writes);
  /// Orders and records a read that repeats a wide one, and says if it does.
  bool repeat_wide_read(const std::shared_ptr<Operation>& reader, Range range);
  /// Drops what is complete from the list, and moves the rest into the map if that is due.
  void shorten_list();
  void add_to_map(const std::shared_ptr<Operation>& operation, Range range, bool writes);

  std::atomic<bool> marked_ = false;  // Lets work skip the lock where nothing has failed.

  SpinLock lock_;  // Guards everything below.
  RangeMap<Users> users_;
  std::size_t sweep_at_ = 0;
  std::vector<Listed> list_;     // In order, and later than all in `users_`.
  std::size_t comparisons_ = 0;  // With the list, since it was last empty.
  std::vector<WideRead> wide_reads_;
  RangeMap<Failure> marks_;
  Mark unrecorded_;  // Spans the marks for which `marks_` had no memory.
};

}  // namespace ferry::detail
