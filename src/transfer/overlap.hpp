#pragma once

#include <cstddef>
#include <vector>

#include "runtime/operation.hpp"

/// Finds overlaps among the accesses of one call. Only the bounds of each access are compared,
/// which errs on the safe side.
namespace ferry::detail {

/// Whether two accesses have any address in common.
bool overlap(const Access& a, const Access& b) noexcept;

/// Whether no write overlaps any other access.
bool are_independent(const std::vector<Access>& accesses);

/// Given one operation's accesses in order, removes from each read the bytes that an earlier access
/// overwrites. A failure mark on those bytes must not fail the operation, because it never reads
/// their old contents.
std::vector<Access> without_reads_of_own_writes(const std::vector<Access>& accesses);

/// Returns a round for each write, which is later than the rounds of the earlier writes that it
/// overlaps.
std::vector<std::size_t> rounds_for(const std::vector<Access>& writes);

}  // namespace ferry::detail
