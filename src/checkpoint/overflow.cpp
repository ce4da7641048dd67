#include "checkpoint/overflow.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <ferry/convert.hpp>
#include <ferry/copy.hpp>
#include <ferry/host_transfer.hpp>

#include "base/dtype.hpp"
#include "checkpoint/piece_reader.hpp"
#include "checkpoint/selection.hpp"
#include "runtime/internal.hpp"

namespace ferry {
namespace detail {
namespace {

struct FloatLimit {
  double largest;
  double overflow;  ///< Half a step above `largest`. Values from here on do not round to it.
};

FloatLimit limit_of(DType dtype) noexcept {
  switch (dtype) {
    case DType::F16:
      return {65504, 65520};
    case DType::BF16:
      return {0x1.FEp127, 0x1.FFp127};
    case DType::F32:
      return {0x1.FFFFFEp127, 0x1.FFFFFFp127};
    case DType::F8E4M3:
      return {448, 464};
    case DType::F8E4M3FNUZ:
      return {240, 248};
    case DType::F8E5M2:
    case DType::F8E5M2FNUZ:
      return {57344, 61440};
    case DType::F8E8M0:
      return {0x1p127, 0x1.8p127};
    default:
      return {std::numeric_limits<double>::max(), std::numeric_limits<double>::infinity()};
  }
}

}  // namespace

bool may_have_overflowed(DType from, const BufferView& result) {
  const DType to = *result.dtype();
  if (kind_of(from) != DTypeKind::Float || kind_of(to) != DTypeKind::Float ||
      limit_of(from).largest < limit_of(to).overflow) {
    return false;
  }
  const auto largest = static_cast<float>(limit_of(to).largest);
  const Stream stream(result.buffer().device());
  const std::size_t width = element_size(to);
  const std::size_t count = result.size() / width;
  constexpr std::size_t at_once = std::size_t{1} << 20U;
  const HostTransferBuffer floats({std::min(count, at_once)}, DType::F32,
                                  HostTransferPolicy::Transfer, stream.device());
  for (std::size_t at = 0; at < count; at += at_once) {
    const std::size_t taken = std::min(at_once, count - at);
    copy(BufferView(floats, 0, taken * sizeof(float)).typed(DType::F32),
         BufferView(result, at * width, taken * width).typed(to), stream);
    unsigned within = 1;  // With no early exit, the loop is vectorised.
    for (const float value : floats.as_span<float>().first(taken)) {
      within &= static_cast<unsigned>(std::abs(value) < largest);
    }
    if (within == 0) return true;
  }
  return false;
}

std::string describe_overflow(const Checkpoint& checkpoint, const TensorInfo& tensor, DType to,
                              bool dequantize, const StopToken& stop) {
  TensorInfo as_doubles = tensor;
  as_doubles.dtype = DType::F64;
  PieceReader reader(checkpoint, {as_doubles}, dequantize, stop);
  const FloatLimit limit = limit_of(to);
  std::size_t count = 0;
  double largest = 0;
  for (auto batch = reader.next_batch(); !batch.empty(); batch = reader.next_batch()) {
    for (const TensorPiece& piece : batch) {
      for (const double value : piece.values<double>()) {
        if (!std::isfinite(value) || std::abs(value) < limit.overflow) continue;
        ++count;
        largest = std::max(largest, std::abs(value));
      }
    }
  }
  if (count == 0) return {};
  return concat("tensor ", quote(tensor.name), " overflowed in the cast to ", to,
                ", whose largest value is ", limit.largest, ": ", count, " of its values ",
                count == 1 ? "is" : "are", " beyond that, up to ", largest);
}

}  // namespace detail

std::string overflow_warning(const Checkpoint& checkpoint, std::string_view name,
                             const BufferView& loaded, bool dequantize) {
  using namespace detail;
  if (!loaded.dtype() || !loaded.is_contiguous()) {
    fail(ErrorCode::InvalidArgument, "overflow_warning: the view must be typed and contiguous");
  }
  const Selection whole(*Internal::catalog(checkpoint), name, {}, {.dequantize = dequantize});
  if (!may_have_overflowed(whole.tensor().dtype, loaded)) return {};
  return describe_overflow(checkpoint, whole.tensor(), *loaded.dtype(), dequantize, {});
}

}  // namespace ferry
