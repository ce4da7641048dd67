#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool warns_only_of_portable_kernels = []() noexcept {
  const std::string_view warning = ferry::simd_warning();
  check(warning.empty() || ferry::simd_level() == "portable");
  return true;
}();

}  // namespace
}  // namespace public_names
