// Queues, command buffers and encoders: what may be encoded, and when.

#include <cstring>

#include "metal_double/objects.hpp"

namespace ferry::metal_double {
namespace {

struct NSRange {
  std::size_t location;
  std::size_t length;
};

struct MTLSize {
  std::size_t width;
  std::size_t height;
  std::size_t depth;
};

class Encoder : public Child {
 public:
  explicit Encoder(CommandBuffer& buffer) : Child(*buffer.device), buffer_(hold(buffer)) {}

  void wait_for_fence(Object* fence) {
    require(pass().operations.empty(), "a fence was awaited after the commands that it orders");
    pass().waits_for = &use<Fence>(fence);
  }
  void update_fence(Object* fence) { pass().updates = &use<Fence>(fence); }
  void end_encoding() {
    buffer_.commands.emplace_back(std::move(pass()));
    buffer_.encoding = false;
    ended_ = true;
  }

 protected:
  static const Methods& with_common_methods(Methods own) {
    own.insert({{"waitForFence:", method<&Encoder::wait_for_fence>()},
                {"updateFence:", method<&Encoder::update_fence>()},
                {"endEncoding", method<&Encoder::end_encoding>()}});
    return method_table(std::move(own));
  }

  /// A command buffer keeps alive all that its commands name.
  template <class T>
  T& use(Object* object) {
    return buffer_.hold(sibling<T>(object));
  }

  void add(Operation operation) {
    require(pass().updates == nullptr, "a fence was updated before the commands that it orders");
    for (const Extent& extent : {operation.written, operation.read}) {
      if (extent.buffer == nullptr) continue;
      const std::size_t length = extent.buffer->length;
      require(extent.size > 0, "a command is empty");
      require(extent.offset <= length && extent.size <= length - extent.offset,
              "a command goes beyond its buffer");
    }
    require(!operation.written.overlaps(operation.read), "a copy overlaps its source");
    pass().operations.push_back(std::move(operation));
  }

 private:
  Pass& pass() {
    require(!ended_, "an encoder was used after endEncoding");
    return pass_;
  }
  void dealloc() override { require(ended_, "an encoder was released without endEncoding"); }

  CommandBuffer& buffer_;
  Pass pass_;
  bool ended_ = false;
};

class BlitEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  const Methods& methods() const override {
    static const Methods& table =
        with_common_methods({{"copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:",
                              method<&BlitEncoder::copy>()},
                             {"fillBuffer:range:value:", method<&BlitEncoder::fill>()}});
    return table;
  }

 private:
  Extent words(Object* buffer, std::size_t offset, std::size_t size) {
    require(offset % 4 == 0 && size % 4 == 0, "a blit's offset or size is not a multiple of 4");
    return {&use<Buffer>(buffer), offset, size};
  }

  void copy(Object* source, std::size_t source_offset, Object* destination,
            std::size_t destination_offset, std::size_t size) {
    const Extent from = words(source, source_offset, size);
    const Extent to = words(destination, destination_offset, size);
    add({to, from, [=] {
           std::memcpy(to.bytes(), from.bytes(), size);
           running_counts().blit_bytes += size;
         }});
  }
  void fill(Object* buffer, NSRange range, std::uint8_t value) {
    const Extent to = words(buffer, range.location, range.length);
    add({to, {}, [=] {
           std::memset(to.bytes(), value, to.size);
           running_counts().blit_bytes += to.size;
         }});
  }
};

class ComputeEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  const Methods& methods() const override {
    static const Methods& table = with_common_methods(
        {{"setComputePipelineState:", method<&ComputeEncoder::set_pipeline>()},
         {"setBuffer:offset:atIndex:", method<&ComputeEncoder::set_buffer>()},
         {"setBytes:length:atIndex:", method<&ComputeEncoder::set_bytes>()},
         {"dispatchThreadgroups:threadsPerThreadgroup:", method<&ComputeEncoder::dispatch>()}});
    return table;
  }

 private:
  void set_pipeline(Object* pipeline) { pipeline_ = &use<Pipeline>(pipeline); }
  void set_buffer(Object* buffer, std::size_t offset, std::size_t index) {
    require(offset < as<Buffer>(buffer).length, "a buffer was bound beyond its end");
    bindings_[index] = Extent{&use<Buffer>(buffer), offset};
  }
  void set_bytes(const std::byte* bytes, std::size_t length, std::size_t index) {
    require(length <= 4096, "setBytes was given more than 4 KiB");
    bindings_[index] = std::vector(bytes, bytes + length);
  }
  void dispatch(MTLSize groups, MTLSize threads) {
    require(pipeline_ != nullptr, "a dispatch has no pipeline");
    require(groups.height == 1 && groups.depth == 1 && threads.height == 1 && threads.depth == 1,
            "only grids of one dimension are simulated");
    require(groups.width > 0 && threads.width > 0, "a dispatch is empty");
    require(threads.width <= pipeline_->max_threads, "a threadgroup is too large for its pipeline");
    add(pipeline_->shader(bindings_, groups.width * threads.width));
  }

  const Pipeline* pipeline_ = nullptr;
  Bindings bindings_;
};

}  // namespace

const Methods& CommandQueue::methods() const {
  static const Methods& table =
      method_table({{"device", method<&CommandQueue::device>()},
                    {"commandBuffer", method<&CommandQueue::command_buffer>()}});
  return table;
}

Object* CommandQueue::command_buffer() {
  run_until(*this, [this] { return unfinished < most_unfinished; });
  ++unfinished;
  ++running_counts().command_buffers;
  return (new CommandBuffer(*this))->autorelease();
}

CommandBuffer::CommandBuffer(CommandQueue& its_queue)
    : Child(*its_queue.device), queue(&hold(its_queue)) {}

void CommandBuffer::dealloc() {
  if (status != not_enqueued) return;
  --queue->unfinished;
  wake_all();
}

void CommandBuffer::check_open() const {
  require(status == not_enqueued, "a command buffer was used after commit");
  require(!encoding, "a command buffer was used while it has an open encoder");
}

template <class Encoder>
Object* CommandBuffer::make_encoder() {
  check_open();
  encoding = true;
  return (new Encoder(*this))->autorelease();
}

template <class Command>
void CommandBuffer::encode_event(Object* event, std::uint64_t value) {
  check_open();
  commands.emplace_back(Command{&hold(as<SharedEvent>(event)), value});
}

void CommandBuffer::commit() {
  check_open();
  status = committed;
  schedule(*this);
}

void CommandBuffer::wait_until_completed() {
  require(status != not_enqueued, "a command buffer was awaited before commit");
  run_until(*queue, [this] { return status != committed; });
  std::erase_if(queue->unordered, [this](const CommandQueue::Unordered& pass) {
    return pass.owner->position <= position && pass.owner->status != committed;
  });
}

const Methods& CommandBuffer::methods() const {
  static const Methods& table = method_table(
      {{"device", method<&CommandBuffer::device>()},
       {"commandQueue", method<&CommandBuffer::queue>()},
       {"blitCommandEncoder", method<&CommandBuffer::make_encoder<BlitEncoder>>()},
       {"computeCommandEncoder", method<&CommandBuffer::make_encoder<ComputeEncoder>>()},
       {"encodeSignalEvent:value:", method<&CommandBuffer::encode_event<Signal>>()},
       {"encodeWaitForEvent:value:", method<&CommandBuffer::encode_event<Wait>>()},
       {"commit", method<&CommandBuffer::commit>()},
       {"waitUntilCompleted", method<&CommandBuffer::wait_until_completed>()},
       {"status", method<&CommandBuffer::status>()},
       {"error", method<&CommandBuffer::error>()},
       {"GPUStartTime", method<&CommandBuffer::start_time>()},
       {"GPUEndTime", method<&CommandBuffer::end_time>()}});
  return table;
}

}  // namespace ferry::metal_double
