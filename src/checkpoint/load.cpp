#include "checkpoint/load.hpp"

#include <vector>

#include "checkpoint/selection.hpp"
#include "checkpoint/zero_copy.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/array_node.hpp"
#include "transfer/operand.hpp"
#include "transfer/overlap.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {
namespace {

ReadSettings settings_of(const LoadOptions& options) {
  return {options.read, options.progress, options.stop};
}

void check_fits(const Selection& selection, const OpenDevice& device) {
  const std::size_t limit = device.description().info.max_allocation;
  if (selection.nbytes() <= limit) return;
  fail(ErrorCode::OutOfMemory, "load: the tensor ", quote(selection.tensor().name), " is ",
       tensor_type(selection.dtype(), selection.shape()), " (", selection.nbytes(),
       " bytes) but no buffer on ", device.device(), " can be larger than ", limit,
       " bytes; load it in slices, or as a narrower dtype");
}

/// Completes when one tensor of a load has been read. It is on no stream, and is declared as the
/// writer of the tensor's memory, so that readers wait for this tensor alone. The `Load` outlives
/// it.
class TensorReady final : public Operation {
 public:
  TensorReady(OpenDevice* device, std::string_view name) noexcept
      : Operation(device), name_(name) {}

 private:
  const char* describe(trace::Arguments& details) const override {
    details.add("tensor", name_);
    return "arrival";
  }

  std::string_view name_;
};

/// The operation that reads all the tensors on the stream. It owns a `TensorReady` for each.
class Load final : public Operation {
 public:
  Load(const Timeline& timeline, std::shared_ptr<const Catalog> catalog, ReadSettings settings)
      : Operation(timeline, Lane::Blocking),
        catalog_(std::move(catalog)),
        settings_(std::move(settings)) {
    settings_.into_new_memory = device() == &host_device();
  }

  /// Adds a tensor to the load, and returns the array that will hold it.
  Array add(const Selection& selection) {
    const Range in_place = settings_.mode == ReadMode::ZeroCopy && device() == &host_device()
                               ? selection.usable_in_place()
                               : Range();
    const auto mapped = in_place.empty() ? nullptr : mappings_.map(selection.file(), in_place);
    const auto storage = mapped ? mapped : Storage::allocate(*device(), selection.nbytes());
    const BufferView view = view_of(storage, selection.dtype(), selection.shape());
    reads_.push_back(mapped ? FileRead{&selection.file(), selection.tensor().name, {}, in_place}
                            : selection.into("load", view));
    bytes_ += view.size();
    const auto& ready = tensors_ready_.emplace_back(
        std::make_shared<TensorReady>(device(), selection.tensor().name));
    ready->declare(overwrite_access(view));
    return ArrayNode::submitted(selection.shape(), selection.dtype(), storage, ready);
  }

  /// Starts each `TensorReady`. Call between the timeline's `accept` and `start`. They follow
  /// `earlier`, the stream's previous operation, so that a task ahead of the load that waits for a
  /// tensor gets an error instead of a deadlock.
  void start_tensors_ready(Operation& earlier) noexcept {
    for (const auto& ready : tensors_ready_) {
      ready->follow_or_fail(earlier, Link::Order);
      Operation::order(ready);
      ready->hold();
      Operation::start(ready);
    }
  }

 private:
  void execute() override {
    std::move(mappings_).start_read_ahead(settings_.stop);
    read_tensors(reads_, settings_, [this](std::size_t index, const Failure& failure) {
      finish_tensor(index, failure);
    });
  }

  const char* describe(trace::Arguments& details) const override {
    details.add("checkpoint", catalog_->path.native()).add("tensors", reads_.size());
    details.add("bytes", bytes_)
        .add("route", concat("file to ", device()->device(), ": ", settings_.mode, " reads"));
    return "load";
  }

  void release(const Failure& failure) noexcept override {
    // Any that are still pending belong to a load that was skipped or ended early.
    for (std::size_t i = 0; i < tensors_ready_.size(); ++i) finish_tensor(i, failure);
    tensors_ready_.clear();
    reads_ = {};
    mappings_ = {};
    settings_ = {};
    catalog_.reset();
  }

  void finish_tensor(std::size_t index, const Failure& failure) noexcept {
    const std::shared_ptr<Operation> ready = std::move(tensors_ready_[index]);
    if (!ready) return;
    ready->skip(failure);
    ready->end_hold();
    // The stream's earlier work may have released the load but not yet this operation.
    attempt([&] { ready->wait(); });
  }

  std::shared_ptr<const Catalog> catalog_;
  ReadSettings settings_;
  FileMappings mappings_;
  std::vector<FileRead> reads_;
  std::size_t bytes_ = 0;
  std::vector<std::shared_ptr<Operation>> tensors_ready_;
};

}  // namespace

Checkpoint::Arrays load_arrays(const std::shared_ptr<const Catalog>& catalog, const Stream& stream,
                               const LoadOptions& options) {
  Timeline& timeline = Internal::timeline(stream);
  const auto load = std::make_shared<Load>(timeline, catalog, settings_of(options));
  const std::vector<Selection> selections = select(*catalog, options);
  for (const Selection& selection : selections) check_fits(selection, timeline.device());
  Checkpoint::Arrays arrays;
  for (const Selection& selection : selections) {
    arrays.emplace(selection.tensor().name, load->add(selection));
  }
  load->start_tensors_ready(*timeline.accept(load));
  timeline.start(load);
  return arrays;
}

Event load_views(const std::shared_ptr<const Catalog>& catalog,
                 const std::vector<TensorPart>& parts, const Stream& stream,
                 const LoadOptions& options) {
  Timeline& timeline = Internal::timeline(stream);
  std::vector<FileRead> reads;
  std::vector<Access> writes;
  for (const auto& [name, region, dst] : parts) {
    check_stream("load_into", dst, dst, timeline);
    const Selection selection(*catalog, name, region, options);
    reads.push_back(selection.into("load_into", dst));
    writes.push_back(write_access("load_into", dst));
  }
  const std::vector<std::size_t> rounds = rounds_for(writes);
  for (std::size_t i = 0; i < reads.size(); ++i) reads[i].round = rounds[i];
  auto load = make_blocking("load", timeline,
                            [catalog, reads = std::move(reads), settings = settings_of(options)] {
                              read_tensors(reads, settings);
                            });
  for (Access& write : writes) load->declare(std::move(write));
  return timeline.submit(std::move(load));
}

}  // namespace ferry::detail
