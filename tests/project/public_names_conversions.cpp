#include <filesystem>
#include <vector>

#include <unistd.h>

#include "public_names.hpp"

namespace public_names {
namespace {

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool converts_and_compares = []() noexcept {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("ferry-names-" + std::to_string(::getpid()));
  const ferry::Stream stream(ferry::Device::cpu());
  const std::vector<float> values{1, 1e5F};
  ferry::save(folder / "a/", {{"w", ferry::Array::from_host(values, {2}, stream)}}, stream);

  const ferry::ConvertOptions converting{.names = {{"w"}},
                                         .dtype = ferry::DType::F16,
                                         .dequantize = true,
                                         .max_shard_size = 100,
                                         .progress = nullptr,
                                         .stop = {}};
  const ferry::ConvertResult result = ferry::convert(folder / "a", folder / "b", converting);
  check(result.files == std::vector{result.path} && result.tensors.size() == 1);
  check(result.copied_files.empty() && result.warnings.size() == 1);
  check(!to_string(converting).empty() && !to_string(result).empty());

  const auto a = ferry::Checkpoint::open(folder / "a");
  const auto loaded = a.load(stream, {.dtype = ferry::DType::F16});
  check(ferry::overflow_warning(a, "w", loaded.at("w"), false) == result.warnings.front());
  check(ferry::diff(a, ferry::Checkpoint::open(ferry::convert(a, folder / "c").path)).empty());

  const ferry::DiffOptions comparing{
      .atol = 0.5, .rtol = 0.5, .dequantize = true, .progress = nullptr, .stop = {}};
  const ferry::TensorDifference found = ferry::diff(folder / "a", result.path, comparing).at(0);
  check(found.name == "w" && found.a && found.b && found.dtype_differs && !found.shape_differs);
  check(found.mismatches == 1 && found.largest_difference > 1e300);
  check(!to_string(comparing).empty() && !to_string(found).empty());
  std::filesystem::remove_all(folder);
  return true;
}();

}  // namespace
}  // namespace public_names
