#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>

namespace ferry::detail {

/// The addresses from `begin` up to, but not including, `end`.
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] std::uint64_t size() const noexcept { return empty() ? 0 : end - begin; }
  [[nodiscard]] bool contains(Range other) const noexcept {
    return begin <= other.begin && other.end <= end;
  }
  /// Returns the intersection, which may be empty.
  [[nodiscard]] Range operator&(Range other) const noexcept {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  /// Returns the smallest range that contains both. Neither may be empty.
  [[nodiscard]] Range operator|(Range other) const noexcept {
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
  friend bool operator==(Range, Range) = default;
};

/// A map from disjoint ranges to values. Changing part of a range splits it, and both parts get its
/// value. Each call costs a search, plus a step for each range that it overlaps. A range that is
/// passed in must not be empty.
template <class T>
class RangeMap {
 public:
  [[nodiscard]] std::size_t size() const noexcept { return spans_.size(); }
  [[nodiscard]] bool empty() const noexcept { return spans_.empty(); }

  /// Calls `visit(its_range, value)` for each stored range that overlaps `range`, in order.
  template <class Visit>
  void for_each(Range range, Visit visit) const {
    auto span = spans_.upper_bound(range.begin);
    for (; span != spans_.end() && span->second.begin < range.end; ++span) {
      visit(Range{span->second.begin, span->first}, span->second.value);
    }
  }

  /// Calls `change(piece, value)` on pieces that make up exactly `range`, in order. Gaps get a
  /// default value first.
  template <class Change>
  void update(Range range, Change change) {
    auto span = isolate(range).first;
    for (std::uint64_t at = range.begin; at < range.end; at = span++->first) {
      if (span == spans_.end() || span->second.begin > at) {
        const auto gap_end =
            span == spans_.end() ? range.end : std::min(range.end, span->second.begin);
        span = spans_.emplace_hint(span, gap_end, Span{at, T()});
      }
      change(Range{at, span->first}, span->second.value);
    }
  }

  void assign(Range range, T value) {
    const auto [first, last] = isolate(range);
    // Reusing the last node spares an allocation when the same range is written again and again.
    if (first != last && std::prev(last)->first == range.end) {
      spans_.erase(first, std::prev(last))->second = {range.begin, std::move(value)};
    } else {
      const auto added = spans_.emplace_hint(last, range.end, Span{range.begin, std::move(value)});
      if (first != last) spans_.erase(first, added);
    }
  }

  void erase(Range range) {
    const auto [first, last] = isolate(range);
    spans_.erase(first, last);
  }

  /// Erases all of each stored range that overlaps `range` and whose value is `unwanted`.
  template <class Predicate>
  void erase_if(Range range, Predicate unwanted) noexcept {
    auto span = spans_.upper_bound(range.begin);
    while (span != spans_.end() && span->second.begin < range.end) {
      span = unwanted(span->second.value) ? spans_.erase(span) : std::next(span);
    }
  }

 private:
  struct Span {
    std::uint64_t begin;
    T value;
  };
  using Spans = std::map<std::uint64_t, Span>;  // The key is the span's end.

  /// Splits the span that crosses `at`, if any, and returns the first span that starts at or after
  /// `at`.
  typename Spans::iterator split(std::uint64_t at) {
    const auto span = spans_.upper_bound(at);
    if (span != spans_.end() && span->second.begin < at) {
      spans_.emplace_hint(span, at, span->second);
      span->second.begin = at;
    }
    return span;
  }

  /// Splits the spans that cross the ends of `range`, and returns the spans inside it.
  std::pair<typename Spans::iterator, typename Spans::iterator> isolate(Range range) {
    const auto last = split(range.end);
    return {split(range.begin), last};
  }

  Spans spans_;
};

}  // namespace ferry::detail
