#pragma once

#include <list>
#include <span>
#include <vector>

#include "backends/webgpu/pieces.hpp"
#include "backends/webgpu/ring.hpp"
#include "base/function_ref.hpp"

namespace ferry::webgpu {

/// A download in progress through one slot of a ring. The bytes reach their target only if
/// `deliver` is called.
class Readback {
 public:
  /// Where the slot's bytes go.
  struct Target {
    std::byte* origin;
    std::vector<Piece> pieces;  ///< An offset before the origin is stored wrapped around.
    std::size_t run_size = 0;   ///< The size of the runs that the pieces were cut from.
  };

  /// Submits the commands that `produce` adds to fill the first `size` bytes of the slot.
  Readback(Ring& ring, std::size_t size, detail::FunctionRef<void(Session&, WGPUBuffer)> produce,
           Target target);

  /// Blocks until the bytes are in the slot, and copies them out.
  void deliver() &&;

 private:
  Ring& ring_;
  Ring::Slot slot_;
  std::size_t size_;
  Target target_;
};

using Readbacks = std::list<Readback>;

/// Delivers the oldest readbacks until no more than `left` are pending.
void deliver(Readbacks& pending, std::size_t left = 0);

/// Submits copies to the host, and leaves the last few in `pending` for the caller to deliver.
void download(Ring& ring, std::byte* dst, Position src, std::span<const backend::Run> runs,
              Readbacks& pending);

}  // namespace ferry::webgpu
