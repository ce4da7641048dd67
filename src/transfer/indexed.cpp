// Gather and scatter.

#include <algorithm>
#include <unordered_set>
#include <vector>

#include <ferry/copy.hpp>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "runtime/host_access.hpp"
#include "runtime/internal.hpp"
#include "runtime/registry.hpp"
#include "runtime/timeline.hpp"
#include "transfer/operand.hpp"
#include "transfer/plan.hpp"

namespace ferry {

using namespace detail;

namespace {

/// A typed view as rows along its first axis. Rows of a packed dtype become rows of bytes.
BufferView as_rows(const char* operation, const BufferView& view) {
  Layout layout = layout_of(operation, view);
  if (!is_packed(*view.dtype())) return Internal::with_layout(operation, view, std::move(layout));
  const std::size_t row = byte_size(layout.shape.extents().subspan(1), *view.dtype());
  return view.typed(DType::U8).shaped({layout.shape[0], as_signed(row)});
}

/// A gather or scatter, checked apart from the values of its indices.
class IndexedCopy {
 public:
  IndexedCopy(Side indexed, const BufferView& dst, const BufferView& src, std::size_t count,
              const Timeline& timeline)
      : indexed_(indexed),
        name_(indexed == Side::Src ? "gather" : "scatter"),
        read_(read_access(name_, "source", src)),
        write_(write_access(name_, dst)) {
    check_stream(name_, dst, src, timeline);
    const Shape to = layout_of(name_, dst).shape;
    const Shape from = layout_of(name_, src).shape;
    if (to.rank() == 0 || from.rank() == 0 ||
        !std::ranges::equal(to.extents().subspan(1), from.extents().subspan(1)) ||
        (indexed == Side::Src ? to : from)[0] != as_signed(count)) {
      fail(ErrorCode::InvalidArgument, name_, ": source is ", describe_contents(src),
           " and destination is ", describe_contents(dst), ", but their rows must match and the ",
           indexed == Side::Src ? "destination" : "source", " have one for each of the ", count,
           " indices");
    }
    check_cast(name_, *src.dtype(), *dst.dtype());
    available_ = (indexed == Side::Src ? from : to)[0];
    (indexed == Side::Src ? read_ : write_).dense = false;
    if (to.elements() == 0 || from.elements() == 0) return;

    const BufferView dst_rows = as_rows(name_, dst);
    const BufferView src_rows = as_rows(name_, src);
    row_ = move_between(dst_rows, src_rows, 1);
    pitch_ = {row_pitch(dst_rows), row_pitch(src_rows)};
  }

  void declare_on(Operation& operation) const {
    operation.declare(read_);
    operation.declare(write_);
  }

  void check(std::span<const std::int64_t> indices) const {
    for (const std::int64_t& index : indices) {
      if (index >= 0 && index < available_) continue;
      fail(ErrorCode::OutOfRange, name_, ": index ", index, " at position ",
           &index - indices.data(), " is not one of the ", available_, " rows");
    }
  }

  [[nodiscard]] Plan plan(std::span<const std::int64_t> indices, const OpenDevice& device) const {
    check(indices);
    Plan plan(device);
    if (!row_) return plan;
    Move move = *row_;
    move.rows = indexed_ == Side::Src ? gathered_rows(indices) : scattered_rows(indices);
    plan.add(std::move(move), overlap(read_, write_));
    return plan;
  }

 private:
  static std::int64_t row_pitch(const BufferView& rows) {
    const Layout& layout = *Internal::layout(rows);
    return layout.shape[0] > 1 ? layout.strides[0] * as_signed(element_size(*rows.dtype())) : 0;
  }

  [[nodiscard]] backend::Row row(std::int64_t dst, std::int64_t src) const noexcept {
    return {dst * pitch_.dst_offset, src * pitch_.src_offset};
  }

  [[nodiscard]] std::vector<backend::Row> gathered_rows(
      std::span<const std::int64_t> indices) const {
    std::vector<backend::Row> rows;
    rows.reserve(indices.size());
    for (const std::int64_t index : indices) rows.push_back(row(as_signed(rows.size()), index));
    return rows;
  }

  /// Only the last of duplicates is kept, so that the rows can be copied in any order.
  [[nodiscard]] std::vector<backend::Row> scattered_rows(
      std::span<const std::int64_t> indices) const {
    // A bit for each row is quickest, unless there are far more rows than indices.
    const bool sparse = as_size(available_) / 1024 > indices.size();
    std::vector<bool> seen_bits(sparse ? 0 : as_size(available_));
    std::unordered_set<std::int64_t> seen_set;
    const auto first_sight = [&](std::int64_t index) {
      if (sparse) return seen_set.insert(index).second;
      const bool seen = seen_bits[as_size(index)];
      seen_bits[as_size(index)] = true;
      return !seen;
    };
    std::vector<backend::Row> rows;
    rows.reserve(indices.size());
    for (std::size_t i = indices.size(); i-- > 0;) {
      if (first_sight(indices[i])) rows.push_back(row(indices[i], as_signed(i)));
    }
    std::ranges::reverse(rows);
    return rows;
  }

  Side indexed_;
  const char* name_;
  Access read_;
  Access write_;
  std::int64_t available_;   // The rows that an index can name.
  std::optional<Move> row_;  // Of the first row of each side. Empty if rows have no elements.
  backend::Row pitch_{};
};

/// Indices as 64-bit integers in host memory.
class HostIndices {
 public:
  explicit HostIndices(const BufferView& indices, std::size_t count)
      : storage_(Storage::allocate(host_device(), byte_size({as_signed(count)}, DType::I64))),
        plan_(host_device()) {
    const BufferView here = view_of(storage_, DType::I64, {as_signed(count)});
    if (auto move = copy_move("indices", here, indices)) plan_.add(std::move(*move));
  }

  /// The caller has seen to it that nothing is writing the indices.
  std::span<const std::int64_t> read(Queues& queues) const {
    plan_.run(queues);
    return {reinterpret_cast<const std::int64_t*>(storage_->host()),
            storage_->size() / sizeof(std::int64_t)};
  }

 private:
  std::shared_ptr<Storage> storage_;
  Plan plan_;
};

/// A gather or scatter whose indices can be read only when its turn comes.
class LateIndexedCopy final : public Operation {
 public:
  LateIndexedCopy(const Timeline& timeline, IndexedCopy copy, HostIndices indices)
      : Operation(timeline, Lane::Blocking),
        work_({std::move(copy), std::move(indices), Queues(timeline)}) {
    work_->copy.declare_on(*this);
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

Event submit(const IndexedCopy& copy, std::span<const std::int64_t> indices, Timeline& timeline) {
  auto transfer = make_transfer(timeline, copy.plan(indices, timeline.device()));
  copy.declare_on(*transfer);
  return timeline.submit(std::move(transfer));
}

Event submit(Side indexed, const BufferView& dst, const BufferView& src,
             std::span<const std::int64_t> indices, const Stream& stream) {
  Timeline& timeline = Internal::timeline(stream);
  return submit(IndexedCopy(indexed, dst, src, indices.size(), timeline), indices, timeline);
}

Event submit(Side indexed, const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream) {
  const char* name = indexed == Side::Src ? "gather" : "scatter";
  Timeline& timeline = Internal::timeline(stream);
  Access read = read_access(name, "view of the indices", indices);
  if (!indices.dtype() || !is_integer(*indices.dtype()) ||
      layout_of(name, indices).shape.rank() != 1) {
    fail(ErrorCode::InvalidArgument, name, ": the indices are ", describe_contents(indices),
         " but must be a vector of integers");
  }
  const std::size_t count = layout_of(name, indices).shape.elements();
  IndexedCopy copy(indexed, dst, src, count, timeline);
  HostIndices on_host(indices, count);

  // Earlier work on the stream might change the indices without having declared it.
  const bool settled = timeline.is_idle();
  if (is_readable_now(*read.storage, read.range)) {
    Queues queues;
    const std::span<const std::int64_t> values = on_host.read(queues);
    if (settled) return submit(copy, values, timeline);
    // A kernel of the user's may have yet to write them.
    if (!timeline.is_shared()) copy.check(values);
  }
  auto late = std::make_shared<LateIndexedCopy>(timeline, std::move(copy), std::move(on_host));
  late->declare(std::move(read));
  return timeline.submit(std::move(late));
}

}  // namespace

Event gather(const BufferView& dst, const BufferView& src, const BufferView& indices,
             const Stream& stream) {
  return submit(Side::Src, dst, src, indices, stream);
}

Event scatter(const BufferView& dst, const BufferView& src, const BufferView& indices,
              const Stream& stream) {
  return submit(Side::Dst, dst, src, indices, stream);
}

Event gather(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
             const Stream& stream) {
  return submit(Side::Src, dst, src, indices, stream);
}

Event scatter(const BufferView& dst, const BufferView& src, List<std::int64_t> indices,
              const Stream& stream) {
  return submit(Side::Dst, dst, src, indices, stream);
}

}  // namespace ferry
