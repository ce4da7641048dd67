#include <array>

#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool copies_in_the_call = []() noexcept {
  std::array<std::byte, 4> src{std::byte{7}};
  std::array<std::byte, 4> dst{};
  const std::array axes{ferry::backend::Axis{4, 1, 1}};
  check(ferry::copy_if_settled(dst.data(), src.data(), {ferry::DType::U8, ferry::DType::U8, axes}));
  check(dst == src);

  const ferry::Stream stream = ferry::Stream::synchronous();
  check(stream.device() == ferry::Device::cpu());
  return true;
}();

}  // namespace
}  // namespace public_names
