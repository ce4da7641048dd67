#include <algorithm>
#include <iostream>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ferry/error.hpp>

#include "commands.hpp"
#include "measure.hpp"
#include "report.hpp"

namespace ferry::cli {
namespace {

struct Share {
  std::size_t tensors = 0;
  std::size_t bytes = 0;
};

/// The totals for each pair of a dtype and an encoding.
using Shares = std::map<std::pair<std::string, std::string>, Share>;

Shares shares_of(const std::vector<TensorInfo>& tensors) {
  Shares shares;
  for (const TensorInfo& tensor : tensors) {
    Share& share = shares[{tensor.dtype_name, tensor.encoding}];
    ++share.tensors;
    share.bytes += tensor.nbytes;
  }
  return shares;
}

/// Counts the model parameters in the listed tensors: every packed weight counts, and scales do
/// not. Returns nothing if the quantisation scheme is unknown.
std::optional<std::size_t> count_parameters(const Checkpoint& checkpoint,
                                            const std::vector<TensorInfo>& listed) {
  std::size_t count = 0;
  std::set<std::string_view> names;
  std::set<std::pair<std::size_t, std::uint64_t>> places_of_parts;
  for (const TensorInfo& tensor : listed) {
    count += tensor.shape.elements();
    names.insert(tensor.name);
    if (!tensor.encoding.empty()) places_of_parts.emplace(tensor.file, tensor.offset);
  }
  // GGUF's shapes count weights already, even for a type that cannot be decoded.
  const auto is_in_blocks = [](const TensorInfo& tensor) { return tensor.block_elements > 1; };
  if (std::ranges::any_of(checkpoint.tensors(), is_in_blocks)) return count;

  count = 0;
  try {
    // A decoded tensor may be named differently from its codes, but it has their file and offset.
    for (const TensorInfo& tensor : checkpoint.tensors({.dequantize = true})) {
      if (names.contains(tensor.name) || places_of_parts.contains({tensor.file, tensor.offset})) {
        count += tensor.shape.elements();
      }
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return count;
}

void print_as_json(const Checkpoint& checkpoint, const std::vector<TensorInfo>& tensors) {
  Json summary = Json::array();
  for (const auto& [kind, share] : shares_of(tensors)) {
    summary.push_back({{"dtype", kind.first},
                       {"encoding", kind.second},
                       {"tensors", share.tensors},
                       {"bytes", share.bytes}});
  }
  const std::optional<std::size_t> parameters = count_parameters(checkpoint, tensors);
  std::vector<std::pair<std::string, std::string>> files;
  std::vector<std::pair<std::string, std::string>> encodings;
  for (const TensorInfo& tensor : tensors) {
    files.emplace_back(tensor.name, checkpoint.files()[tensor.file].filename());
    if (!tensor.encoding.empty()) encodings.emplace_back(tensor.name, tensor.encoding);
  }
  // These keys are distinct, so there is no need to search for each as it is added.
  const Json::object_t metadata(checkpoint.metadata().begin(), checkpoint.metadata().end());
  print_json({{"bytes", total_bytes(tensors)},
              {"parameters", parameters ? Json(*parameters) : Json()},
              {"summary", summary},
              {"metadata", metadata},
              {"tensors", tensors_to_json(tensors)},
              {"file_of", Json::object_t(files.begin(), files.end())},
              {"encoding_of", Json::object_t(encodings.begin(), encodings.end())}});
}

void print_tensors(const Checkpoint& checkpoint, const std::vector<TensorInfo>& tensors) {
  const bool is_sharded = checkpoint.files().size() > 1;
  std::vector<Row> rows{{"name", "dtype", "shape", "size", is_sharded ? "file" : ""}};
  for (const TensorInfo& tensor : tensors) {
    rows.push_back({tensor.name, tensor.dtype_name, to_string(tensor.shape),
                    size_text(tensor.nbytes),
                    is_sharded ? checkpoint.files()[tensor.file].filename().native() : ""});
  }
  print_table("<<<><", rows);
}

void print_summary(const Checkpoint& checkpoint, const std::vector<TensorInfo>& tensors) {
  std::cout << count_text(tensors.size(), "tensor") << ", " << size_text(total_bytes(tensors));
  if (const std::optional<std::size_t> parameters = count_parameters(checkpoint, tensors)) {
    std::cout << ", " << count_text(*parameters, "parameter");
  }
  std::cout << '\n';
  std::vector<Row> rows;
  for (const auto& [kind, share] : shares_of(tensors)) {
    const auto& [dtype, encoding] = kind;
    const bool says_more = !encoding.empty() && encoding != dtype;
    rows.push_back({says_more ? fmt::format("  {} in {}", dtype, encoding) : "  " + dtype,
                    count_text(share.tensors, "tensor"), size_text(share.bytes)});
  }
  print_table("<>>", rows);
}

}  // namespace

void inspect(const Options& options) {
  const Checkpoint checkpoint = open_checkpoint(options.path, options);
  std::vector<TensorInfo> tensors = filtered(checkpoint.tensors(), options.only);
  if (options.sort) sort_naturally(tensors);
  if (options.json) {
    print_as_json(checkpoint, tensors);
    return;
  }

  print_tensors(checkpoint, tensors);
  std::cout << '\n';
  print_summary(checkpoint, tensors);
  constexpr std::size_t longest_value = 200;  // GGUF has whole vocabularies.
  for (const auto& [key, value] : checkpoint.metadata()) {
    std::cout << "metadata " << printable(key) << ": " << printable(value.substr(0, longest_value))
              << (value.size() > longest_value ? "..." : "") << '\n';
  }
}

}  // namespace ferry::cli
