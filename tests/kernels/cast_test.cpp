#include "kernels/cast.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "kernels/fixtures.hpp"
#include "kernels/reference_cast.hpp"

namespace ferry::kernels {
namespace {

using detail::as_signed;
using detail::element_size;

class Samples {
 public:
  template <class T>
  void add(T value, std::size_t size = sizeof(T)) {
    bytes.resize(bytes.size() + size);
    std::memcpy(&bytes[bytes.size() - size], &value, size);
  }

  std::vector<std::byte> bytes;
};

/// Numbers whose top bit and one lower bit are set, with and without the bit above that, and their
/// neighbours. For any width of mantissa they include ties that round down and ties that round up.
template <class Visit>
void for_each_near_tie(unsigned top, const Visit& visit) {
  for (const unsigned below : {0U, 1U, 3U, 4U, 8U, 11U, 24U, 53U}) {
    if (below > top) continue;
    const std::uint64_t high = std::uint64_t{1} << top;
    const std::uint64_t half = high >> below;
    for (const std::uint64_t tie : {high | half, high | half | half << 1U, high + (high - half)}) {
      for (const std::uint64_t value : {tie - 1, tie, tie + 1}) visit(value);
    }
  }
}

template <class Float>
void add_floats(Samples& samples) {
  using Limits = std::numeric_limits<Float>;
  constexpr int top = Limits::digits - 1;
  for (int exponent = -152; exponent <= 129; ++exponent) {
    for_each_near_tie(top, [&](std::uint64_t mantissa) {
      const Float value = std::ldexp(static_cast<Float>(mantissa), exponent - top);
      samples.add(value);
      samples.add(-value);
    });
  }
  for (const Float value : {Float{0}, Limits::denorm_min(), Limits::max(), Limits::infinity(),
                            Limits::quiet_NaN(), Limits::signaling_NaN()}) {
    for (const Float part : {value, Float{0}, Float{0}, -value}) samples.add(part);
  }
}

/// Every value of a narrow type, and the ties and edges of a wide one.
std::vector<std::byte> samples_of(DType dtype) {
  Samples samples;
  const std::size_t size = element_size(dtype);
  if (size <= 2) {
    for (unsigned code = 0; code < 1U << (8 * size); ++code) samples.add(code, size);
  } else if (detail::is_integer(dtype)) {
    for (unsigned top = 0; top < 8 * size; ++top) {
      for_each_near_tie(top, [&](std::uint64_t value) {
        samples.add(value, size);
        samples.add(-value, size);
      });
    }
  } else if (dtype == DType::F32 || dtype == DType::C64) {
    add_floats<float>(samples);
  } else {
    add_floats<double>(samples);
  }
  return std::move(samples.bytes);
}

template <class Visit>
void for_each_castable(const Visit& visit) {
  for (std::size_t i = 0; i < castable_dtypes; ++i) visit(static_cast<DType>(i));
}

void expect_as_reference(DType to, DType from, std::span<const std::byte> src) {
  const std::size_t count = src.size() / element_size(from);
  const std::size_t size = element_size(to);
  std::vector<std::byte> expected(count * size);
  for (std::size_t i = 0; i < count; ++i) {
    reference_cast(&expected[i * size], to, &src[i * element_size(from)], from);
  }
  for (const KernelSet& kernels : supported_kernel_sets()) {
    std::vector<std::byte> dst(count * size);
    Cast(kernels, to, from)(dst.data(), src.data(), as_signed(count), Store::Cached);
    std::size_t i = dst == expected ? count : 0;
    while (i < count && same_value(&dst[i * size], &expected[i * size], to)) ++i;
    EXPECT_EQ(i, count) << kernels.name << " casts this sample of " << from << " to " << to
                        << " wrongly";
  }
}

TEST(CastValues, EveryPairAgreesWithTheReference) {
  for_each_castable([](DType from) {
    // With no wider type, as on Apple's processors, the reference would itself round twice.
    const bool is_wide_integer = from == DType::I64 || from == DType::U64;
    if (is_wide_integer && std::numeric_limits<long double>::digits < 64) return;
    const std::vector<std::byte> src = samples_of(from);
    for_each_castable([&](DType to) { expect_as_reference(to, from, src); });
  });
}

TEST(CastValues, OnlyPlainNumbersHaveKernels) {
  for (std::size_t i = 0; i < detail::dtype_count; ++i) {
    EXPECT_EQ(detail::is_castable(static_cast<DType>(i)), i < castable_dtypes);
  }
}

class Casts : public EachKernelSet {
 protected:
  template <class From>
  static std::uint16_t to_bf16(From value) {
    std::uint16_t code = 0;
    Cast(*GetParam(), DType::BF16, dtype_of<From>)(reinterpret_cast<std::byte*>(&code),
                                                   reinterpret_cast<std::byte*>(&value), 1,
                                                   Store::Cached);
    return code;
  }

  /// A run must give what its elements give one at a time, and touch nothing else.
  static void expect_exact_run(const Cast& cast, std::int64_t count, std::size_t skew,
                               Store store) {
    GuardedBytes src(detail::as_size(count * cast.src_size()), 5 * skew, 1);
    GuardedBytes dst(detail::as_size(count * cast.dst_size()), skew, 2);
    GuardedBytes expected(detail::as_size(count * cast.dst_size()), skew, 2);
    for (std::int64_t i = 0; i < count; ++i) {
      cast(expected.data() + i * cast.dst_size(), src.data() + i * cast.src_size(), 1,
           Store::Cached);
    }
    cast(dst.data(), src.data(), count, store);
    EXPECT_TRUE(dst.equals(expected)) << count << " elements, skew " << skew;
  }
};
INSTANTIATE_TEST_SUITE_P(, Casts, kernel_sets(), kernel_set_name);

// Each input lies just above a tie, and would land on the tie if it were first rounded to f32.
TEST_P(Casts, WideTypesRoundOnce) {
  EXPECT_EQ(to_bf16(1 + 0x1p-8 + 0x1p-50), 0x3F81);
  EXPECT_EQ(to_bf16(std::int32_t{0x4040'0001}), 0x4E81);
  EXPECT_EQ(to_bf16(std::int64_t{-0x4040'0000'0000'0001}), 0xDE81);
  EXPECT_EQ(to_bf16(std::uint64_t{0x8080'0000'0000'0001}), 0x5F01);
}

TEST_P(Casts, RunsOfAnyLengthAndAlignment) {
  for_each_castable([](DType from) {
    for_each_castable([from](DType to) {
      SCOPED_TRACE(to_string(from) + " to " + to_string(to));
      const Cast cast(*GetParam(), to, from);
      expect_exact_run(cast, 7, 1, Store::Cached);
      expect_exact_run(cast, 67, 3, Store::Cached);
      expect_exact_run(cast, 3, 48, Store::Streaming);
      expect_exact_run(cast, 131, 1, Store::Streaming);
      expect_exact_run(cast, 1049, 16, Store::Streaming);
    });
  });
}

TEST_P(Casts, RunsLongEnoughToBeFetchedAhead) {
  using enum DType;
  for (const auto& [to, from] : {std::pair{BF16, F32}, {F64, U8}, {I8, F64}, {F32, F16}}) {
    expect_exact_run(Cast(*GetParam(), to, from), 70'001, 8, Store::Cached);
  }
}

// The suites that take a kernel set run on those that the processor has. This says what they miss.
TEST(KernelSets, Avx512IsTested) {
  if (supported_kernel_sets().back().name != "AVX-512") {
    GTEST_SKIP() << "the AVX-512 kernels need a processor that has it, with VBMI2";
  }
  EXPECT_EQ(choose_kernel_set(supported_kernel_sets(), "").name, "AVX-512");
  EXPECT_EQ(choose_kernel_set(supported_kernel_sets(), "avx2").name, "AVX2");
}

}  // namespace
}  // namespace ferry::kernels
