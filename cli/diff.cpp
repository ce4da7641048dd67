#include <cmath>
#include <iostream>

#include <ferry/diff.hpp>

#include "commands.hpp"
#include "progress.hpp"
#include "report.hpp"

namespace ferry::cli {
namespace {

Json json_of(const TensorDifference& difference) {
  const auto described = [](const std::optional<TensorInfo>& tensor) {
    return tensor ? tensors_to_json({*tensor}).front() : Json();
  };
  Json largest;
  if (const std::optional<double> number = difference.largest_difference) {
    largest =
        std::isfinite(*number) ? Json(*number) : Json("Infinity");  // JSON has no such number.
  }
  return {{"name", difference.name},
          {"a", described(difference.a)},
          {"b", described(difference.b)},
          {"dtype_differs", difference.dtype_differs},
          {"shape_differs", difference.shape_differs},
          {"mismatches", difference.mismatches},
          {"largest_difference", largest}};
}

std::vector<TensorDifference> find_differences(const Options& options) {
  const Checkpoint a = open_checkpoint(options.path, options);
  const Checkpoint b = open_checkpoint(options.other_path, options);
  Progress progress("comparing");
  return ferry::diff(a, b,
                     {.atol = options.atol,
                      .rtol = options.rtol,
                      .dequantize = options.loading.dequantize,
                      .progress = progress.callback()});
}

}  // namespace

bool diff(const Options& options) {
  const std::vector<TensorDifference> differences = find_differences(options);
  if (options.json) {
    Json list = Json::array();
    for (const TensorDifference& difference : differences) list.push_back(json_of(difference));
    print_json({{"same", differences.empty()}, {"differences", list}});
  } else if (differences.empty()) {
    std::cout << "every tensor matches\n";
  } else {
    for (const TensorDifference& difference : differences) std::cout << difference << '\n';
    std::cout << '\n'
              << count_text(differences.size(), "tensor")
              << (differences.size() == 1 ? " differs\n" : " differ\n");
  }
  return differences.empty();
}

}  // namespace ferry::cli
