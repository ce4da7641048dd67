#include "backends/cuda/queue.hpp"

#include <atomic>
#include <utility>

#include "backends/cuda/addresses.hpp"
#include "backends/cuda/copier.hpp"
#include "backends/cuda/marker.hpp"
#include "backends/cuda/memset.hpp"
#include "base/error.hpp"

namespace ferry::cuda {
namespace {

using backend::Region;
using detail::fail;

/// Throws if the stream is being captured. A captured command would run at each replay of the
/// graph, long after its memory was freed.
void check_not_capturing(const Api& api, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = api.stream_is_capturing.result(stream, &status);
  if (result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) api.stream_is_capturing.check(result);
  if (result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_NONE) return;
  fail(ErrorCode::InvalidState, "the stream cannot be used while a CUDA graph is being captured");
}

class Queue final : public backend::Queue {
 public:
  /// Creates a stream if `borrowed` is null.
  Queue(const Context& context, const Kernels& kernels, CUstream borrowed)
      : context_(context),
        api_(context.api()),
        kernels_(kernels),
        stream_(borrowed),
        owned_(borrowed == nullptr),
        shared_(!owned_) {
    if (!owned_) return;
    const Context::Scope scope(context_);
    api_.stream_create(&stream_, CU_STREAM_NON_BLOCKING);
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() override {
    if (owned_) context_.clean_up([this] { api_.stream_destroy.succeeds(stream_); });
  }

  void upload(Region dst, const std::byte* src, std::size_t size) override {
    submit([&] { api_.copy(copy_address(dst), address_of(src), size, stream_); });
  }
  void download(std::byte* dst, Region src, std::size_t size) override {
    submit([&] { api_.copy(address_of(dst), copy_address(src), size, stream_); });
  }
  void copy(Region dst, Region src, std::size_t size) override {
    submit([&] { Copier(context_, stream_, dst, src).copy({0, 0, size}); });
  }
  void copy_runs(Region dst, Region src, std::span<const backend::Run> runs) override {
    submit([&] { Copier(context_, stream_, dst, src).copy(runs); });
  }
  void copy_strided(Region dst, Region src, const backend::StridedCopy& copy) override {
    submit([&] { kernels_.copy(stream_, dst, src, copy); });
  }
  void decode(Region dst, Region src, const backend::QuantizedRows& rows, std::size_t origin,
              const backend::StridedCopy& copy) override {
    submit([&] { kernels_.decode(stream_, dst, src, rows, origin, copy); });
  }
  void fill(Region dst, std::span<const backend::Axis> axes,
            std::span<const std::byte> element) override {
    submit([&] {
      if (try_memset(api_, stream_, kernel_address(dst), axes, element)) return;
      kernels_.fill(stream_, dst, axes, element);
    });
  }
  void wait(const backend::Marker& marker) override {
    submit([&] { api_.stream_wait_event(stream_, static_cast<const Marker&>(marker).event(), 0); });
  }
  void launch(const std::function<void(void*)>& launch) override {
    submit([&] { launch(stream_); });
  }

  void* native_handle() override {
    shared_ = true;
    return stream_;
  }

  std::unique_ptr<backend::Marker> mark(bool timed) override {
    const bool has_commands = std::exchange(has_unmarked_commands_, false);
    try {
      const Context::Scope scope(context_);
      if (shared_) check_not_capturing(api_, stream_);
      return std::make_unique<Marker>(timed ? timed_events_ : events_, stream_);
    } catch (...) {
      if (has_commands) context_.clean_up([this] { api_.stream_synchronize(stream_); });
      throw;
    }
  }

 private:
  template <class Commands>
  void submit(Commands commands) {
    const Context::Scope scope(context_);
    if (shared_) check_not_capturing(api_, stream_);
    has_unmarked_commands_ = true;
    commands();
  }

  const Context& context_;
  const Api& api_;
  const Kernels& kernels_;
  const std::shared_ptr<EventPool> events_ = std::make_shared<EventPool>(context_, false);
  const std::shared_ptr<EventPool> timed_events_ = std::make_shared<EventPool>(context_, true);
  CUstream stream_;
  const bool owned_;
  std::atomic<bool> shared_;  // Whether the user has the stream, and so might capture it.
  bool has_unmarked_commands_ = false;
};

}  // namespace

std::unique_ptr<backend::Queue> make_queue(const Context& context, const Kernels& kernels) {
  return std::make_unique<Queue>(context, kernels, nullptr);
}

std::unique_ptr<backend::Queue> borrow_queue(const Context& context, const Kernels& kernels,
                                             CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD) {
    fail(ErrorCode::Unsupported,
         "Stream::borrow: the per-thread default stream is another one on each of the library's "
         "threads; create a stream instead");
  }
  if (stream == nullptr) stream = CU_STREAM_LEGACY;

  const Context::Scope scope(context);
  check_not_capturing(context.api(), stream);
  CUcontext owner = nullptr;
  context.api().stream_context(stream, &owner);
  if (owner != context.handle()) {
    fail(ErrorCode::DeviceMismatch,
         "Stream::borrow: the stream is not of the primary context of cuda:", context.ordinal());
  }
  return std::make_unique<Queue>(context, kernels, stream);
}

}  // namespace ferry::cuda
