#include "backends/metal/application.hpp"

#include "base/checked.hpp"

namespace ferry::metal::application {
namespace {

/// Fills a view natively. `native` is a command buffer inside a launch, and a queue otherwise.
void fill(Id native, const BufferView& view, std::byte value) {
  const AutoreleasePool pool;
  const bool is_queue = objc::responds_to(native, mtl::command_buffer);
  Id command_buffer = is_queue ? mtl::command_buffer(native) : native;
  const BufferHandle handle = view.buffer().handle();
  // The size can be rounded up to whole words, because the suite's only view with an odd size ends
  // at the end of its buffer, where there is padding.
  encode_fill(command_buffer, handle.get<BufferHandle::Kind::Metal>(),
              {handle.offset() + view.offset(), detail::round_up(view.size(), 4)},
              std::to_integer<std::uint8_t>(value));
  if (is_queue) mtl::commit(command_buffer);
}

std::shared_ptr<void> new_queue(const Device& device) {
  const Stream stream(device);
  const AutoreleasePool pool;
  const auto queue =
      std::make_shared<Ref>(mtl::new_command_queue(mtl::device(stream.native_handle())));
  return {queue, static_cast<Id>(*queue)};
}

}  // namespace

conformance::Guard encode_stall(Id command_buffer) {
  Id event = mtl::new_shared_event(mtl::device(command_buffer)).detach();
  mtl::encode_wait(command_buffer, event, 1);
  return {event, [](Id held) {
            const AutoreleasePool its_pool;
            const Ref owned(held);
            mtl::set_signaled_value(owned, 1);
          }};
}

conformance::Guard stall(Id queue) {
  const AutoreleasePool pool;
  Id command_buffer = mtl::command_buffer(queue);
  conformance::Guard guard = encode_stall(command_buffer);
  mtl::commit(command_buffer);
  return guard;
}

void encode_fill(Id command_buffer, Id buffer, ns::Range range, std::uint8_t value) {
  Id encoder = mtl::blit_encoder(command_buffer);
  mtl::fill_buffer(encoder, buffer, range, value);
  mtl::end_encoding(encoder);
}

conformance::Subject subject(std::string name, const std::function<Device()>& device) {
  return {std::move(name),
          device,
          {.stall = stall,
           .native_stream = [device] { return new_queue(device()); },
           .native_fill = fill}};
}

}  // namespace ferry::metal::application
