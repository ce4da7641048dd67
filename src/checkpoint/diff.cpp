#include <algorithm>
#include <cmath>
#include <complex>
#include <concepts>
#include <cstring>
#include <limits>
#include <map>
#include <utility>

#include <ferry/copy.hpp>
#include <ferry/diff.hpp>
#include <ferry/host_transfer.hpp>

#include "base/dtype.hpp"
#include "checkpoint/piece_reader.hpp"
#include "checkpoint/selection.hpp"
#include "runtime/internal.hpp"
#include "transfer/progress_tracker.hpp"

namespace ferry {

using namespace detail;

namespace {

bool has_plain_values(const TensorInfo& tensor) noexcept {
  return tensor.block_elements == 1 && is_castable(tensor.dtype);
}

/// Subtracts as integers, because converting to double first would lose the low bits.
template <std::integral A, std::integral B>
double distance_between(A a, B b) noexcept {
  if (std::cmp_less(a, 0) != std::cmp_less(b, 0)) {
    return std::abs(static_cast<double>(a) - static_cast<double>(b));
  }
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  return static_cast<double>(x > y ? x - y : y - x);
}

double distance_between(double a, double b) noexcept {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isunordered(a, b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
}

double distance_between(std::complex<double> a, std::complex<double> b) noexcept {
  return std::hypot(distance_between(a.real(), b.real()), distance_between(a.imag(), b.imag()));
}

template <class T>
double magnitude_of(T value) noexcept {
  if constexpr (std::integral<T>) {
    return std::abs(static_cast<double>(value));
  } else {
    return std::abs(value);
  }
}

/// Compares corresponding pieces of two tensors, and adds the result to a `TensorDifference`.
class PieceComparer {
 public:
  explicit PieceComparer(const DiffOptions& options) : atol_(options.atol), rtol_(options.rtol) {}

  void compare(const TensorPiece& a, const TensorPiece& b, TensorDifference& difference) const {
    const std::span<const std::byte> bytes_a = a.view.as_bytes();
    const std::span<const std::byte> bytes_b = b.view.as_bytes();
    const bool same_size = bytes_a.size() == bytes_b.size();
    if (!difference.dtype_differs && same_size &&
        std::memcmp(bytes_a.data(), bytes_b.data(), bytes_a.size()) == 0) {
      return;
    }
    if (!difference.largest_difference) {
      const auto [shorter, longer] = std::minmax({bytes_a.size(), bytes_b.size()});
      difference.mismatches += longer - shorter;
      for (std::size_t i = 0; i < shorter; ++i) {
        difference.mismatches += bytes_a[i] != bytes_b[i] ? 1U : 0U;
      }
      return;
    }

    const DTypeKind kind_a = kind_of(*a.view.dtype());
    const DTypeKind kind_b = kind_of(*b.view.dtype());
    using Complex = std::complex<double>;
    if (kind_a == DTypeKind::Complex || kind_b == DTypeKind::Complex) {
      compare_as<Complex, Complex>(a, b, difference);
    } else if (kind_a == DTypeKind::Float || kind_b == DTypeKind::Float) {
      compare_as<double, double>(a, b, difference);
    } else if (kind_a == DTypeKind::Signed) {
      compare_integers<std::int64_t>(a, b, difference);
    } else {
      compare_integers<std::uint64_t>(a, b, difference);
    }
  }

 private:
  template <class A>
  void compare_integers(const TensorPiece& a, const TensorPiece& b,
                        TensorDifference& difference) const {
    if (kind_of(*b.view.dtype()) == DTypeKind::Signed) {
      compare_as<A, std::int64_t>(a, b, difference);
    } else {
      compare_as<A, std::uint64_t>(a, b, difference);
    }
  }

  template <class A, class B>
  void compare_as(const TensorPiece& a, const TensorPiece& b, TensorDifference& difference) const {
    const HostTransferBuffer widened_a = widened(a.view, dtype_of<A>);
    const HostTransferBuffer widened_b = widened(b.view, dtype_of<B>);
    const std::span<const A> values_a = widened_a.as_span<A>();
    const std::span<const B> values_b = widened_b.as_span<B>();
    double largest = difference.largest_difference.value_or(0);
    for (std::size_t i = 0; i < values_a.size(); ++i) {
      const double distance = distance_between(values_a[i], values_b[i]);
      largest = std::max(largest, distance);
      // A distance that is not finite never matches, even if the tolerance is infinite too.
      const bool matches = distance == 0 || (std::isfinite(distance) &&
                                             distance <= atol_ + rtol_ * magnitude_of(values_b[i]));
      difference.mismatches += matches ? 0U : 1U;
    }
    difference.largest_difference = largest;
  }

  [[nodiscard]] HostTransferBuffer widened(const BufferView& view, DType dtype) const {
    HostTransferBuffer wide(*view.shape(), dtype, HostTransferPolicy::Transfer, stream_.device());
    copy(wide, view, stream_);
    return wide;
  }

  double atol_;
  double rtol_;
  Stream stream_{Device::cpu()};
};

/// Iterates over the pieces of a checkpoint's tensors, one at a time.
class PieceCursor {
 public:
  PieceCursor(const Checkpoint& checkpoint, std::vector<TensorInfo> tensors,
              const DiffOptions& options)
      : reader_(checkpoint, std::move(tensors), options.dequantize, options.stop) {}

  /// Returns null after the last piece.
  const TensorPiece* next() {
    if (rest_.empty()) rest_ = reader_.next_batch();
    return rest_.empty() ? nullptr : &std::exchange(rest_, rest_.subspan(1)).front();
  }

 private:
  PieceReader reader_;
  std::span<const TensorPiece> rest_;
};

/// Describes `tensor` as it is to be read. A decoded weight that is compared with a plain floating
/// one is rounded to that one's dtype, so that the two can be equal.
TensorInfo as_compared(const Checkpoint& checkpoint, const Selection& tensor,
                       const Selection* other) {
  if (!tensor.decodes() || other == nullptr || other->decodes() ||
      kind_of(other->dtype()) != DTypeKind::Float) {
    return tensor.tensor();
  }
  const LoadOptions options{.dtype = other->dtype(), .dequantize = true};
  return Selection(*Internal::catalog(checkpoint), tensor.tensor().name, {}, options).info();
}

/// Returns an entry for every name in either checkpoint, sorted by name, with the differences that
/// the headers show.
std::vector<TensorDifference> pair_tensors(const Checkpoint& a, const Checkpoint& b,
                                           bool dequantize) {
  const auto tensors_of = [&](const Checkpoint& checkpoint) {
    checkpoint.check_complete();
    return select(*Internal::catalog(checkpoint), {.dequantize = dequantize});
  };
  const std::vector<Selection> in_a = tensors_of(a);
  const std::vector<Selection> in_b = tensors_of(b);
  std::map<std::string_view, std::pair<const Selection*, const Selection*>> by_name;
  for (const Selection& tensor : in_a) by_name[tensor.tensor().name].first = &tensor;
  for (const Selection& tensor : in_b) by_name[tensor.tensor().name].second = &tensor;

  std::vector<TensorDifference> pairs;
  for (const auto& [name, sides] : by_name) {
    TensorDifference& pair = pairs.emplace_back();
    pair.name = name;
    if (sides.first) pair.a = as_compared(a, *sides.first, sides.second);
    if (sides.second) pair.b = as_compared(b, *sides.second, sides.first);
    if (!pair.a || !pair.b) continue;
    const bool has_blocks = pair.a->block_elements > 1 || pair.b->block_elements > 1;
    pair.dtype_differs =
        has_blocks ? pair.a->dtype_name != pair.b->dtype_name : pair.a->dtype != pair.b->dtype;
    pair.shape_differs = pair.a->shape != pair.b->shape;
    if (!pair.shape_differs && has_plain_values(*pair.a) && has_plain_values(*pair.b)) {
      pair.largest_difference = 0;
    }
  }
  return pairs;
}

void check_tolerance(const char* name, double tolerance) {
  if (std::isfinite(tolerance) && tolerance >= 0) return;
  fail(ErrorCode::InvalidArgument, "diff: ", name, " must be finite and 0 or more, not ",
       tolerance);
}

}  // namespace

std::vector<TensorDifference> diff(const Checkpoint& a, const Checkpoint& b,
                                   const DiffOptions& options) {
  check_tolerance("atol", options.atol);
  check_tolerance("rtol", options.rtol);
  std::vector<TensorDifference> pairs = pair_tensors(a, b, options.dequantize);

  std::vector<TensorDifference*> to_read;
  std::vector<TensorInfo> tensors_a;
  std::vector<TensorInfo> tensors_b;
  std::size_t total = 0;
  for (TensorDifference& pair : pairs) {
    if (!pair.a || !pair.b || pair.shape_differs) continue;
    if (pair.dtype_differs && !pair.largest_difference) continue;
    to_read.push_back(&pair);
    tensors_a.push_back(*pair.a);
    tensors_b.push_back(*pair.b);
    total += pair.a->nbytes + pair.b->nbytes;
  }

  ProgressTracker progress(options.progress, options.stop, total);
  const PieceComparer comparer(options);
  PieceCursor pieces_a(a, std::move(tensors_a), options);
  PieceCursor pieces_b(b, std::move(tensors_b), options);
  while (const TensorPiece* piece_a = pieces_a.next()) {
    const TensorPiece* piece_b = pieces_b.next();
    progress.check();
    comparer.compare(*piece_a, *piece_b, *to_read[piece_a->tensor]);
    progress.advance(piece_a->view.size() + piece_b->view.size());
  }

  std::erase_if(pairs, [](const TensorDifference& pair) {
    return pair.a && pair.b && !pair.dtype_differs && !pair.shape_differs && pair.mismatches == 0;
  });
  return pairs;
}

std::vector<TensorDifference> diff(const std::filesystem::path& a, const std::filesystem::path& b,
                                   const DiffOptions& options) {
  const Checkpoint first = Checkpoint::open(a, {.stop = options.stop});
  return diff(first, Checkpoint::open(b, {.stop = options.stop}), options);
}

std::string to_string(const DiffOptions& options) {
  return concat("DiffOptions(atol ", options.atol, ", rtol ", options.rtol,
                options.dequantize ? ", dequantized)" : ")");
}

std::string to_string(const TensorDifference& difference) {
  std::string text = printable(difference.name);
  const auto& [name, a, b, dtype_differs, shape_differs, mismatches, largest] = difference;
  if (!a || !b) return concat(text, ": only in ", a ? 'A' : 'B');
  const char* separator = ": ";
  const auto append = [&](const auto&... words) {
    text += concat(std::exchange(separator, "; "), words...);
  };
  if (dtype_differs) append("dtype ", printable(a->dtype_name), " and ", printable(b->dtype_name));
  if (shape_differs) append("shape ", a->shape, " and ", b->shape);
  if (mismatches > 0) {
    append(mismatches, " of ", largest ? a->shape.elements() : a->nbytes,
           largest ? " values" : " bytes", mismatches == 1 ? " differs" : " differ");
  }
  if (largest) append("the largest difference is ", *largest);
  return text;
}

}  // namespace ferry
