#include "backends/metal/kernels.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/checked.hpp"

namespace ferry::metal {
namespace {

/// The kernels' arguments. The layout must match `Arguments` in kernels.metal.
struct Arguments {
  std::uint32_t dst_skip = 0;
  std::uint32_t src_skip = 0;
  std::uint32_t size = 0;
  std::uint32_t bytes_per_thread = 16;
  std::array<std::byte, Kernels::pattern_size> pattern{};
};

constexpr std::size_t arguments_index = 0;
constexpr std::size_t dst_index = 1;
constexpr std::size_t src_index = 2;

constexpr std::size_t binding_alignment = 256;  // The most that any Mac asks for.
constexpr std::size_t largest_group = 256;

[[noreturn]] void fail_to_compile(Id error) {
  detail::fail(ErrorCode::Unsupported, "Metal could not compile the library's kernels: ",
               ns::text(ns::localized_description(error)));
}

Ref make_pipeline(Id device, Id library, const char* name) {
  Id error = nullptr;
  const Ref function = mtl::new_function(library, ns::string(name));
  Ref pipeline = function ? mtl::new_pipeline(device, function, &error) : Ref();
  if (!pipeline) fail_to_compile(error);
  return pipeline;
}

/// Binds a buffer from just below `position`, so that a kernel reaches any offset with 32-bit
/// indices. Returns the bytes that it must skip.
std::uint32_t bind(Id encoder, std::size_t index, Position position) {
  const std::size_t skip = position.offset % binding_alignment;
  mtl::set_buffer(encoder, position.buffer, position.offset - skip, index);
  return static_cast<std::uint32_t>(skip);
}

void dispatch(Id encoder, Id pipeline, Position dst, std::size_t size, Arguments arguments) {
  arguments.dst_skip = bind(encoder, dst_index, dst);
  arguments.size = static_cast<std::uint32_t>(size);
  mtl::set_pipeline(encoder, pipeline);
  mtl::set_bytes(encoder, &arguments, sizeof arguments, arguments_index);

  const std::size_t threads = std::min(largest_group, mtl::max_threads(pipeline));
  const std::size_t group_bytes = threads * arguments.bytes_per_thread;
  mtl::dispatch(encoder, {detail::round_up(size, group_bytes) / group_bytes}, {threads});
}

}  // namespace

Kernels::Kernels(Id device) {
  Id error = nullptr;
  const Ref library = mtl::new_library(device, ns::string(kernel_source), nullptr, &error);
  if (!library) fail_to_compile(error);
  copy_ = make_pipeline(device, library, "copy_bytes");
  fill_ = make_pipeline(device, library, "fill_bytes");
}

void Kernels::copy(Id encoder, Position dst, Position src, std::size_t size) const {
  dispatch(encoder, copy_, dst, size, {.src_skip = bind(encoder, src_index, src)});
}

void Kernels::fill(Id encoder, Position dst, std::size_t size,
                   std::span<const std::byte> element) const {
  Arguments arguments;
  for (std::size_t i = 0; i < pattern_size; ++i) arguments.pattern[i] = element[i % element.size()];
  dispatch(encoder, fill_, dst, size, arguments);
}

}  // namespace ferry::metal
