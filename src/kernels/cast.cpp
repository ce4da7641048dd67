#include "kernels/cast.hpp"

#include <algorithm>
#include <array>

#include "base/checked.hpp"
#include "base/dtype.hpp"

namespace ferry::kernels {

using detail::as_signed;
using detail::as_size;

namespace {

bool have_same_bits(DType a, DType b) noexcept {
  return a == b ||
         (detail::is_integer(a) && detail::is_integer(b) && dtype_bits(a) == dtype_bits(b));
}

}  // namespace

Cast::Cast(const KernelSet& kernels, DType dst, DType src) noexcept
    : dst_size_(as_signed(detail::element_size(dst))),
      src_size_(as_signed(detail::element_size(src))),
      changes_bits_(!have_same_bits(dst, src)),
      last_(changes_bits_ ? kernels.casts[index_of(src)][index_of(dst)] : kernels.copy) {
  if (last_) return;
  constexpr std::size_t f32 = index_of(DType::F32);
  const RunKernel to_odd = kernels.to_odd[index_of(src)];
  to_f32_ = to_odd ? to_odd : kernels.casts[index_of(src)][f32];
  last_ = kernels.casts[f32][index_of(dst)];
}

void Cast::through_f32(std::byte* dst, const std::byte* src, std::int64_t count,
                       Store store) const noexcept {
  // A step is short enough that its reads overlap the writes of the step before.
  constexpr std::int64_t step = 512;
  alignas(cache_line) std::array<std::byte, step * sizeof(float)> floats;

  // The first step is cut short, so that the others write whole cache lines.
  std::int64_t most = count > step ? step - skew_of(dst) / dst_size_ : step;
  for (std::int64_t done = 0; done < count; done += most, most = step) {
    const std::size_t part = as_size(std::min(most, count - done));
    to_f32_(floats.data(), src + done * src_size_, part, Store::Cached);
    last_(dst + done * dst_size_, floats.data(), part, store);
  }
}

}  // namespace ferry::kernels
