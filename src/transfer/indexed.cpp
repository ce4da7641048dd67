// Gather and scatter.

#include <algorithm>
#include <vector>

#include <ferry/copy.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "runtime/host_access.hpp"
#include "runtime/internal.hpp"
#include "runtime/registry.hpp"
#include "runtime/timeline.hpp"
#include "transfer/operand.hpp"
#include "transfer/overlap.hpp"
#include "transfer/plan.hpp"
#include "transfer/rows.hpp"

namespace ferry {

using namespace detail;

namespace {

/// Whether two shapes have the same rank, and the same extents apart from `axis`.
bool differ_only_along(const Shape& a, const Shape& b, std::size_t axis) {
  if (a.rank() != b.rank()) return false;
  for (std::size_t other = 0; other < a.rank(); ++other) {
    if (other != axis && a[other] != b[other]) return false;
  }
  return true;
}

/// A gather or scatter. The constructor checks everything but the values of the indices.
class IndexedCopy {
 public:
  IndexedCopy(Side indexed, const BufferView& dst, const BufferView& src, std::size_t count,
              std::int64_t given_axis, const Timeline& timeline)
      : indexed_(indexed),
        name_(indexed == Side::Src ? "gather" : "scatter"),
        read_(read_access(name_, "source", src)),
        write_(write_access(name_, dst)) {
    check_stream(name_, dst, src, timeline);
    const Shape to = layout_of(name_, dst).shape;
    const Shape from = layout_of(name_, src).shape;
    const Shape& table = indexed == Side::Src ? from : to;
    const std::size_t axis = table.rank() > 0 ? resolve_axis(name_, table, given_axis) : 0;
    if (table.rank() == 0 || !differ_only_along(to, from, axis) ||
        (indexed == Side::Src ? to : from)[axis] != as_signed(count)) {
      fail(ErrorCode::InvalidArgument, name_, ": source is ", describe_contents(src),
           " and destination is ", describe_contents(dst), ", but their rows along axis ", axis,
           " must match and the ", indexed == Side::Src ? "destination" : "source",
           " have one for each of the ", count, " indices");
    }
    check_cast(name_, *src.dtype(), *dst.dtype());
    available_ = table[axis];
    if (to.elements() == 0 || from.elements() == 0) return;

    BufferView dst_rows = rows_along(name_, dst, axis);
    BufferView src_rows = rows_along(name_, src, axis);
    row_ = move_between(dst_rows, src_rows, 1);
    pitch_ = {row_pitch(dst_rows), row_pitch(src_rows)};
    table_ = std::move(indexed == Side::Src ? src_rows : dst_rows);
  }

  /// Declares the copy's accesses. Without `indices`, any row of the table may be touched.
  void declare_on(Operation& operation, std::optional<Indices> indices) const {
    if (!table_) return;
    Access table = indexed_ == Side::Src ? read_ : write_;
    table.bytes = indices ? touched_bytes(*table_, *indices) : ByteSet::within(range_of(*table_));
    operation.declare(std::move(table));
    operation.declare(indexed_ == Side::Src ? write_ : read_);
  }

  void check(Indices indices) const { check_indices(name_, indices, available_, "rows"); }

  [[nodiscard]] Plan plan(Indices indices, const OpenDevice& device) const {
    check(indices);
    Plan plan(device);
    if (!row_) return plan;
    Move move = *row_;
    move.rows = indexed_ == Side::Src ? gathered_rows(indices) : scattered_rows(indices);
    plan.add(std::move(move), overlap(read_, write_));
    return plan;
  }

 private:
  [[nodiscard]] backend::Row row(std::int64_t dst, std::int64_t src) const noexcept {
    return {dst * pitch_.dst_offset, src * pitch_.src_offset};
  }

  [[nodiscard]] std::vector<backend::Row> gathered_rows(Indices indices) const {
    std::vector<backend::Row> rows;
    rows.reserve(indices.size());
    for (const std::int64_t index : indices) rows.push_back(row(as_signed(rows.size()), index));
    return rows;
  }

  /// Of duplicate indices only the last is kept, so that the rows can be copied in any order.
  [[nodiscard]] std::vector<backend::Row> scattered_rows(Indices indices) const {
    const std::vector<bool> is_last = last_occurrences(indices, available_);
    std::vector<backend::Row> rows;
    rows.reserve(indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (is_last[i]) rows.push_back(row(indices[i], as_signed(i)));
    }
    return rows;
  }

  Side indexed_;
  const char* name_;
  Access read_;
  Access write_;
  std::int64_t available_;  // How many rows the indices can refer to.

  // The next two members are empty if there is nothing to move.
  std::optional<BufferView> table_;  // The side that the indices refer to, as rows.
  std::optional<Move> row_;          // The move between the first rows of the two sides.
  backend::Row pitch_{};
};

/// A copy of the indices as 64-bit integers in host memory.
class HostIndices {
 public:
  explicit HostIndices(const BufferView& indices, std::size_t count)
      : storage_(Storage::allocate(host_device(), byte_size({as_signed(count)}, DType::I64))),
        plan_(host_device()) {
    const BufferView here = view_of(storage_, DType::I64, {as_signed(count)});
    if (auto move = copy_move("indices", here, indices)) plan_.add(std::move(*move));
  }

  /// Copies the indices and returns them. The caller ensures that nothing is writing them.
  Indices read(Queues& queues) const {
    plan_.run(queues);
    return {reinterpret_cast<const std::int64_t*>(storage_->host()),
            storage_->size() / sizeof(std::int64_t)};
  }

 private:
  std::shared_ptr<Storage> storage_;
  Plan plan_;
};

/// A gather or scatter whose indices are read only when the operation runs.
class LateIndexedCopy final : public Operation {
 public:
  LateIndexedCopy(const Timeline& timeline, IndexedCopy copy, HostIndices indices)
      : Operation(timeline, Lane::Blocking),
        work_({std::move(copy), std::move(indices), Queues(timeline)}) {
    work_->copy.declare_on(*this, std::nullopt);
  }

 private:
  struct Work {
    IndexedCopy copy;
    HostIndices indices;
    Queues queues;
  };

  void execute() override {
    auto& [copy, indices, queues] = *work_;
    copy.plan(indices.read(queues), *device()).run(queues);
  }
  const char* describe(trace::Arguments& /*details*/) const override { return "indexed copy"; }
  void release(const Failure& /*failure*/) noexcept override { work_.reset(); }

  std::optional<Work> work_;
};

Event submit(const IndexedCopy& copy, Indices indices, Timeline& timeline) {
  auto transfer = make_transfer(timeline, copy.plan(indices, timeline.device()));
  copy.declare_on(*transfer, indices);
  return timeline.submit(std::move(transfer));
}

Event submit(Side indexed, const BufferView& dst, const BufferView& src, Indices indices,
             const Stream& stream, std::int64_t axis) {
  Timeline& timeline = Internal::timeline(stream);
  return submit(IndexedCopy(indexed, dst, src, indices.size(), axis, timeline), indices, timeline);
}

Event submit(Side indexed, const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream, std::int64_t axis) {
  const char* name = indexed == Side::Src ? "gather" : "scatter";
  Timeline& timeline = Internal::timeline(stream);
  Access read = read_access(name, "view of the indices", indices);
  if (!indices.dtype() || !is_integer(*indices.dtype()) ||
      layout_of(name, indices).shape.rank() != 1) {
    fail(ErrorCode::InvalidArgument, name, ": the indices are ", describe_contents(indices),
         " but must be a vector of integers");
  }
  const std::size_t count = layout_of(name, indices).shape.elements();
  IndexedCopy copy(indexed, dst, src, count, axis, timeline);
  HostIndices on_host(indices, count);

  // Earlier work on the stream might change the indices without having declared it.
  const bool settled = timeline.is_idle();
  if (is_readable_now(*read.storage, read.bytes)) {
    Queues queues;
    const Indices values = on_host.read(queues);
    if (settled) return submit(copy, values, timeline);
    // On a shared stream, a user's kernel may not have written the indices yet.
    if (!timeline.is_shared()) copy.check(values);
  }
  auto late = std::make_shared<LateIndexedCopy>(timeline, std::move(copy), std::move(on_host));
  late->declare(std::move(read));
  return timeline.submit(std::move(late));
}

}  // namespace

Event gather(const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream) {
  return submit(Side::Src, dst, src, indices, stream, 0);
}

Event scatter(const BufferView& dst, const BufferView& src, const BufferView& indices,
              const Stream& stream) {
  return submit(Side::Dst, dst, src, indices, stream, 0);
}

Event gather(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
             const Stream& stream) {
  return submit(Side::Src, dst, src, indices, stream, 0);
}

Event scatter(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
              const Stream& stream) {
  return submit(Side::Dst, dst, src, indices, stream, 0);
}

Event gather(const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream, std::int64_t axis) {
  return submit(Side::Src, dst, src, indices, stream, axis);
}

Event scatter(const BufferView& dst, const BufferView& src, const BufferView& indices,
              const Stream& stream, std::int64_t axis) {
  return submit(Side::Dst, dst, src, indices, stream, axis);
}

Event gather(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
             const Stream& stream, std::int64_t axis) {
  return submit(Side::Src, dst, src, indices, stream, axis);
}

Event scatter(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
              const Stream& stream, std::int64_t axis) {
  return submit(Side::Dst, dst, src, indices, stream, axis);
}

}  // namespace ferry
