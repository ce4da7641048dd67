#include "transfer/copy.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/checked.hpp"
#include "runtime/host_access.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/immediate.hpp"
#include "transfer/operand.hpp"
#include "transfer/overlap.hpp"
#include "transfer/plan.hpp"

namespace ferry {
namespace detail {
namespace {

/// Joins plain moves of equal size between the same two buffers into one move, with a row for each.
/// The moves must be independent.
std::vector<Move> join_as_rows(std::vector<Move> moves) {
  std::vector<Move> joined;
  std::map<std::tuple<const Storage*, const Storage*, std::size_t>, std::size_t> groups;
  for (Move& move : moves) {
    move.simplify();
    if (!move.is_plain()) {
      joined.push_back(std::move(move));
      continue;
    }
    const std::size_t size = move.widest_bytes();
    const auto [group, first] =
        groups.try_emplace({move.dst.storage, move.src.storage, size}, joined.size());
    if (first) joined.push_back(Move::bytes(*move.dst.storage, 0, *move.src.storage, 0, size));
    joined[group->second].rows.push_back({as_signed(move.dst.offset), as_signed(move.src.offset)});
  }
  return joined;
}

}  // namespace

std::shared_ptr<Operation> make_copy(const char* operation, const BufferView& dst,
                                     const BufferView& src, const Timeline& timeline) {
  std::optional<Move> move = copy_move(operation, dst, src);
  Access read = read_access(operation, "source", src);
  Access write = write_access(operation, dst);
  Plan plan(timeline.device());
  if (move) plan.add(std::move(*move), overlap(read, write));
  auto transfer = make_transfer(timeline, std::move(plan));
  transfer->declare(std::move(read));
  transfer->declare(std::move(write));
  return transfer;
}

std::shared_ptr<Operation> make_fill(const char* operation, const BufferView& dst,
                                     const Scalar& value, const Timeline& timeline) {
  std::optional<Move> move = fill_move(operation, dst, value);
  Access write = write_access(operation, dst);
  Plan plan(timeline.device());
  if (move) plan.add(std::move(*move));
  auto transfer = make_transfer(timeline, std::move(plan));
  transfer->declare(std::move(write));
  return transfer;
}

void run_now(Timeline& timeline, const std::shared_ptr<Operation>& operation,
             std::span<const std::shared_ptr<Operation>> awaited) {
  // The calling task already has the bytes that it declared, and ordering them again would
  // deadlock.
  operation->undeclare([](const Access& access) {
    if (!declared_by_current_task(*access.storage, access.bytes, access.writes)) return false;
    Operation::current()->await_queue();
    return true;
  });
  operation->allow_eager();
  timeline.accept(operation, awaited);
  timeline.start(operation);
  operation->withdraw_unless([&] { operation->wait(); });
  throw_if(operation->failure());
}

void copy_now(const char* operation, const BufferView& dst, const BufferView& src) {
  const Storage& to = *Internal::storage(dst);
  Timeline timeline(to.host_resident() ? Internal::storage(src)->device() : to.device());
  run_now(timeline, make_copy(operation, dst, src, timeline));
}

void fill_now(const char* operation, const BufferView& dst, const Scalar& value) {
  Timeline timeline(Internal::storage(dst)->device());
  run_now(timeline, make_fill(operation, dst, value, timeline));
}

Event submit_copy(const char* operation, const BufferView& dst, const BufferView& src,
                  const Stream& stream) {
  Timeline& timeline = Internal::timeline(stream);
  if (std::optional<Event> done = copy_immediately(operation, dst, src, timeline))
    return std::move(*done);
  check_stream(operation, dst, src, timeline);
  return timeline.submit(make_copy(operation, dst, src, timeline));
}

}  // namespace detail

using namespace detail;

Event copy(const BufferView& dst, const BufferView& src, const Stream& stream) {
  return submit_copy("copy", dst, src, stream);
}

Event fill(const BufferView& dst, const Scalar& value, const Stream& stream) {
  Timeline& timeline = Internal::timeline(stream);
  check_stream("fill", dst, dst, timeline);
  return timeline.submit(make_fill("fill", dst, value, timeline));
}

Event copy_batch(List<CopyPair> pairs, const Stream& stream) {
  Timeline& timeline = Internal::timeline(stream);
  std::vector<Move> moves;
  std::vector<Access> accesses;  // A read and a write for each move.
  for (const CopyPair& pair : pairs) {
    const Failure failure = attempt([&] {
      const auto& [to, from] = pair;
      check_stream("copy_batch", to, from, timeline);
      std::optional<Move> move = copy_move("copy_batch", to, from);
      const auto checked = {read_access("copy_batch", "source", from),
                            write_access("copy_batch", to)};
      if (!move) return;
      moves.push_back(std::move(*move));
      accesses.insert(accesses.end(), checked);
    });
    if (failure) fail_again(*failure, failure->what(), ", in pair ", &pair - pairs.data());
  }

  Plan plan(timeline.device());
  if (are_independent(accesses)) {
    for (Move& move : join_as_rows(std::move(moves))) plan.add(std::move(move));
  } else {
    for (std::size_t i = 0; i < moves.size(); ++i) {
      plan.add(std::move(moves[i]), overlap(accesses[2 * i], accesses[2 * i + 1]));
    }
    accesses = without_reads_of_own_writes(accesses);
  }
  auto transfer = make_transfer(timeline, std::move(plan));
  for (Access& access : accesses) transfer->declare(std::move(access));
  return timeline.submit(std::move(transfer));
}

}  // namespace ferry
