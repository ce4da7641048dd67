// The default implementations of a back end's optional calls.

#include <ferry/backend.hpp>

#include "base/checked.hpp"

namespace ferry::backend {
namespace {

[[noreturn]] void missing(const char* call) {
  detail::fail(ErrorCode::Unsupported, "the back end offers ", call, " but does not implement it");
}

}  // namespace

std::chrono::duration<double> Marker::since(const Marker& /*start*/) const {
  missing("Marker::since");
}

std::unique_ptr<Marker> Queue::mark(bool /*timed*/) { return nullptr; }

void Queue::copy_runs(Region dst, Region src, std::span<const Run> runs) {
  for (const Run& run : runs) copy(dst + run.dst_offset, src + run.src_offset, run.size);
}

void Queue::upload_runs(Region dst, const std::byte* src, std::span<const Run> runs) {
  for (const Run& run : runs) upload(dst + run.dst_offset, src + run.src_offset, run.size);
}

void Queue::download_runs(std::byte* dst, Region src, std::span<const Run> runs) {
  for (const Run& run : runs) download(dst + run.dst_offset, src + run.src_offset, run.size);
}

void Queue::fill(Region /*dst*/, std::span<const Axis> /*axes*/,
                 std::span<const std::byte> /*element*/) {
  missing("Queue::fill");
}

void Queue::copy_strided(Region /*dst*/, Region /*src*/, const StridedCopy& /*copy*/) {
  missing("Queue::copy_strided");
}

void Queue::wait(const Marker& /*marker*/) { missing("Queue::wait"); }

void* Queue::native_handle() { return nullptr; }

void Queue::launch(const std::function<void(void*)>& launch) { launch(native_handle()); }

void Queue::decode(Region /*dst*/, Region /*src*/, const QuantizedRows& /*rows*/,
                   std::size_t /*origin*/, const StridedCopy& /*copy*/) {
  missing("Queue::decode");
}

std::size_t Backend::staging_bytes() const { return 0; }

void Backend::trim() noexcept {}

std::unique_ptr<Queue> Backend::borrow_queue(void* /*native_handle*/) {
  detail::fail(ErrorCode::Unsupported, "Stream::borrow: ", describe().info.description,
               " has no native streams");
}

Allocation Backend::adopt(const BufferHandle& handle) { return {handle}; }

std::optional<Allocation> Backend::pin(std::span<std::byte> /*bytes*/, bool /*read_only*/) {
  return std::nullopt;
}

void Backend::unpin(const Allocation& /*allocation*/) noexcept {}

bool Backend::can_fill(Region /*dst*/, std::span<const Axis> /*axes*/,
                       std::size_t /*element_size*/) const {
  return false;
}

bool Backend::can_copy(Region /*dst*/, Region /*src*/, const StridedCopy& /*copy*/) const {
  return false;
}

bool Backend::reaches(const Backend& /*peer*/) const { return false; }

std::optional<std::size_t> Backend::free_memory() const { return std::nullopt; }

std::optional<Allocation> Backend::find_pinned(std::span<std::byte> /*bytes*/,
                                               bool /*to_write*/) const {
  return std::nullopt;
}

void Backend::prepare() {}

void Backend::synchronize_context() {
  detail::fail(ErrorCode::Unsupported, "synchronize_context: ", describe().info.description,
               " cannot wait for the work of other libraries");
}

bool Backend::can_decode(Region /*dst*/, const QuantizedRows& /*rows*/,
                         const StridedCopy& /*copy*/) const {
  return false;
}

bool Driver::may_have_hardware() const { return true; }

}  // namespace ferry::backend
