#include "transfer/task.hpp"

#include "base/recycler.hpp"
#include "runtime/internal.hpp"
#include "runtime/open_device.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/operand.hpp"

namespace ferry {
namespace detail {
namespace {

class BlockingCall : public Operation {
 public:
  BlockingCall(const Timeline& timeline, Stream::Task&& task, const char* name = "task")
      : Operation(timeline, Lane::Blocking), task_(std::move(task)), name_(name) {}

 protected:
  void execute() override { task_(); }

 private:
  void release(const Failure& /*failure*/) noexcept override { task_.reset(); }
  const char* describe(trace::Arguments& details) const override {
    std::size_t bytes = 0;
    for (const Access& access : accesses()) bytes += access.bytes.bounds().size();
    details.add("bytes", bytes);
    return name_;
  }

  Stream::Task task_;
  const char* name_;
};

class HostTask final : public BlockingCall {
 public:
  using BlockingCall::BlockingCall;

 private:
  void execute() override {
    call_user("a task", [this] { BlockingCall::execute(); });
  }
};

/// Runs a user's function that launches device work. The function, with all that it captures, is
/// kept until that work has run.
class Launch final : public Operation {
 public:
  Launch(const Timeline& timeline, Stream::Kernel&& kernel)
      : Operation(timeline, timeline.is_queued() ? Lane::Queue : Lane::Blocking),
        queue_(timeline.queue()),
        kernel_(std::move(kernel)) {}

 private:
  void execute() override {
    queue_->launch([this](void* native) { call_user("a launch", [&] { kernel_(native); }); });
  }
  void release(const Failure& /*failure*/) noexcept override {
    kernel_.reset();
    queue_.reset();
  }
  const char* describe(trace::Arguments& /*details*/) const override { return "launch"; }

  std::shared_ptr<backend::Queue> queue_;
  Stream::Kernel kernel_;
};

template <class Kind, class Function>
std::shared_ptr<Operation> make(const char* name, List<BufferView> reads, List<BufferView> writes,
                                Function& function, const Timeline& timeline) {
  if (!function) fail(ErrorCode::InvalidArgument, name, ": the function is empty");
  auto operation =
      std::allocate_shared<Kind>(RecyclingAllocator<Kind>(), timeline, std::move(function));
  for (const BufferView& view : reads) {
    operation->declare({Internal::storage(view), touched_bytes(view), false});
  }
  for (const BufferView& view : writes) {
    check_usage(name, "view to write", view, Storage::writing_usage);
    operation->declare(overwrite_access(view));
  }
  return operation;
}

}  // namespace

std::shared_ptr<Operation> make_blocking(const char* name, const Timeline& timeline,
                                         Stream::Task work) {
  return std::make_shared<BlockingCall>(timeline, std::move(work), name);
}

std::shared_ptr<Operation> make_task(List<BufferView> reads, List<BufferView> writes,
                                     Stream::Task task, const Timeline& timeline) {
  return make<HostTask>("submit", reads, writes, task, timeline);
}

std::shared_ptr<Operation> make_launch(List<BufferView> reads, List<BufferView> writes,
                                       Stream::Kernel kernel, const Timeline& timeline) {
  return make<Launch>("launch", reads, writes, kernel, timeline);
}

}  // namespace detail

Event Stream::submit(Task task) const { return submit({}, {}, std::move(task)); }

Event Stream::submit(List<BufferView> reads, List<BufferView> writes, Task task) const {
  detail::Timeline& timeline = detail::Internal::timeline(*this);
  return timeline.submit(detail::make_task(reads, writes, std::move(task), timeline));
}

Event Stream::launch(List<BufferView> reads, List<BufferView> writes, Kernel kernel) const {
  detail::Timeline& timeline = detail::Internal::timeline(*this);
  return timeline.submit(detail::make_launch(reads, writes, std::move(kernel), timeline));
}

}  // namespace ferry
