#include <array>
#include <filesystem>

#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool pages_fused_weights = []() noexcept {
  const ferry::Stream stream(ferry::Device::cpu());
  const std::filesystem::path folder = std::filesystem::current_path() / "public_names_models";
  std::filesystem::create_directories(folder);
  std::array<float, 2> values{1, 2};
  ferry::save(folder, ferry::NamedViews{{"x", ferry::BufferView::wrap(std::span(values))}}, stream);
  const ferry::Checkpoint checkpoint = ferry::Checkpoint::open(folder);
  check(!checkpoint.read_beside("config.json", ferry::StopToken()));

  const ferry::Pager pager(stream.device());
  pager.add_joined("twice", checkpoint, {{"", "x"}, {"", "x"}}, {.dtype = ferry::DType::F16});
  check(pager.acquire("twice", stream).view().size() == 8);
  std::filesystem::remove_all(folder);
  return true;
}();

}  // namespace
}  // namespace public_names
