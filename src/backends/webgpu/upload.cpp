#include "backends/webgpu/upload.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/checked.hpp"
#include "kernels/kernels.hpp"

namespace ferry::webgpu {
namespace {

/// Uploads the aligned bodies of runs through the ring.
class Bodies {
 public:
  Bodies(Ring& ring, WGPUBuffer dst) noexcept : ring_(ring), context_(ring.context()), dst_(dst) {}

  void add(std::size_t offset, std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      if (!slot_) open();
      const std::size_t size = std::min(bytes.size(), ring_.slot_size() - used_);
      // No streaming stores: a device that shares the CPU's cache reads the slot from there.
      kernels::copy_bytes(memory_ + used_, bytes.data(), size);
      copies_.push_back({offset, used_, size});
      used_ += size;
      offset += size;
      bytes = bytes.subspan(size);
      if (used_ == ring_.slot_size()) flush();
    }
  }

  void flush() {
    if (!slot_) return;
    WGPUBuffer staged = slot_->buffer.get();
    {
      Session session(context_);
      session.api().unmap(staged);
      for (const auto& [to, from, size] : copies_) session.copy({dst_, to}, {staged, from}, size);
      session.submit();
      slot_->mapped = session.map(staged, WGPUMapMode_Write, ring_.slot_size());
    }
    ring_.put_back(*std::exchange(slot_, std::nullopt));
    copies_.clear();
    used_ = 0;
  }

 private:
  void open() {
    slot_ = ring_.take();
    WGPUBuffer staged = slot_->buffer.get();
    if (!slot_->mapped) {
      slot_->mapped = Session(context_).map(staged, WGPUMapMode_Write, ring_.slot_size());
    }
    context_.await(slot_->mapped);
    memory_ = Session(context_).mapped(staged, ring_.slot_size());
  }

  Ring& ring_;
  const Context& context_;
  WGPUBuffer dst_;
  std::optional<Ring::Slot> slot_;
  std::byte* memory_ = nullptr;
  std::size_t used_ = 0;
  std::vector<Piece> copies_;
};

/// Uploads unaligned ends and short runs through the patcher.
class Ends {
 public:
  Ends(const Context& context, const Patcher& patcher, WGPUBuffer dst) noexcept
      : context_(context), patcher_(patcher), dst_(dst) {}

  void add(std::size_t offset, std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    if (bytes_.size() + bytes.size() > patcher_.scratch_size()) flush();
    pieces_.push_back({offset, bytes_.size(), bytes.size()});
    bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  }

  void flush() {
    if (pieces_.empty()) return;
    bytes_.resize(detail::round_up(bytes_.size(), word));
    Session session(context_);
    session.write(patcher_.scratch(), bytes_.data(), bytes_.size());
    patcher_.copy(session, dst_, pieces_);
    bytes_.clear();
  }

 private:
  const Context& context_;
  const Patcher& patcher_;
  WGPUBuffer dst_;
  std::vector<std::byte> bytes_;
  std::vector<Piece> pieces_;
};

}  // namespace

void upload(Ring& ring, const Patcher& patcher, Position dst, const std::byte* src,
            std::span<const backend::Run> runs) {
  const Splitter split(ring.context().api(), dst.buffer, runs.size());
  Bodies bodies(ring, dst.buffer);
  Ends ends(ring.context(), patcher, dst.buffer);
  for (const backend::Run& run : runs) {
    const std::size_t offset = piece_of(run, dst.offset, 0).dst;
    const std::span bytes(src + run.src_offset, run.size);
    const auto [head, body, tail] = split(offset, run.size);
    ends.add(offset, bytes.first(head));
    bodies.add(offset + head, bytes.subspan(head, body));
    ends.add(offset + head + body, bytes.last(tail));
  }
  bodies.flush();
  ends.flush();
}

}  // namespace ferry::webgpu
