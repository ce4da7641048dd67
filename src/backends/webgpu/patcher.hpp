#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/webgpu/pieces.hpp"

namespace ferry::webgpu {

/// A shader that writes bytes at any offset. It changes part of a word with atomic operations, so a
/// concurrent write to the word's other bytes is not lost.
///
/// The shader reads from a scratch buffer, which the thread that holds the `Session` may use.
class Patcher {
 public:
  /// Blocks until the shader has been compiled and has run once.
  explicit Patcher(const Context& context);

  [[nodiscard]] WGPUBuffer scratch() const noexcept { return scratch_.get(); }
  [[nodiscard]] std::size_t scratch_size() const noexcept { return scratch_size_; }

  /// Copies pieces of the scratch buffer to `dst`, where they must not overlap. Submits the
  /// session's earlier commands too, even if there are no pieces. Leaves `pieces` empty.
  void copy(Session& session, WGPUBuffer dst, std::vector<Piece>& pieces) const;

  /// As `copy`, but writes `element` repeatedly from the start of each piece. Each piece's `src`
  /// must be 0.
  void fill(Session& session, WGPUBuffer dst, std::vector<Piece>& pieces,
            std::span<const std::byte> element) const;

 private:
  void apply(Session& session, WGPUBuffer dst, std::vector<Piece>& pieces,
             std::uint32_t source_mask) const;
  void dispatch(Session& session, WGPUBuffer dst, std::span<const Piece> pieces,
                std::uint32_t source_mask) const;

  const std::size_t window_;  // The most of a buffer that is bound at once.
  const std::size_t scratch_size_;
  Owned<WGPUBuffer> scratch_{nullptr, nullptr};
  Owned<WGPUBuffer> table_{nullptr, nullptr};
  Owned<WGPUComputePipeline> pipeline_{nullptr, nullptr};
  Owned<WGPUBindGroupLayout> layout_{nullptr, nullptr};
};

}  // namespace ferry::webgpu
