#include <vector>

#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool makes_a_typed_tensor = []() noexcept {
  const ferry::BufferView matrix = ferry::empty({2, 2}, ferry::DType::I32, ferry::Device::cpu());
  std::ranges::copy(std::vector{1, 2, 3, 4}, matrix.as_writable_span<int>().begin());
  check(matrix.as_span<int>().back() == 4);
  check(matrix.permuted({1, 0}).to_vector<int>() == std::vector{1, 3, 2, 4});
  return true;
}();

}  // namespace
}  // namespace public_names
