#include <iostream>

#include "commands.hpp"
#include "measure.hpp"
#include "report.hpp"

namespace ferry::cli {

void inspect(const Options& options) {
  const Checkpoint checkpoint = open_checkpoint(options.path, options);
  if (options.json) {
    // The map's keys are distinct, so there is no need to search for each as it is added.
    const Json::object_t metadata(checkpoint.metadata().begin(), checkpoint.metadata().end());
    print_json({{"bytes", total_bytes(checkpoint.tensors())},
                {"metadata", metadata},
                {"tensors", to_json(checkpoint.tensors())}});
    return;
  }

  std::vector<Row> rows{{"name", "dtype", "shape", "size"}};
  for (const TensorInfo& tensor : checkpoint.tensors()) {
    rows.push_back(
        {tensor.name, tensor.dtype_name, to_string(tensor.shape), size_text(tensor.nbytes)});
  }
  print_table("<<<>", rows);
  std::cout << '\n'
            << count_text(checkpoint.tensors().size(), "tensor") << ", "
            << size_text(total_bytes(checkpoint.tensors())) << '\n';
  constexpr std::size_t longest_value = 200;  // GGUF has whole vocabularies.
  for (const auto& [key, value] : checkpoint.metadata()) {
    std::cout << "metadata " << printable(key) << ": " << printable(value.substr(0, longest_value))
              << (value.size() > longest_value ? "..." : "") << '\n';
  }
}

}  // namespace ferry::cli
