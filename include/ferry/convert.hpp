#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/checkpoint.hpp>

#pragma GCC visibility push(default)

namespace ferry {

struct ConvertOptions {
  /// The tensors to write. By default, all of them.
  std::optional<std::vector<std::string>> names = std::nullopt;
  /// What floating tensors are cast to. Without `dequantize`, the parts of a quantised weight stay
  /// as they are.
  std::optional<DType> dtype = std::nullopt;
  bool dequantize = false;
  std::optional<std::size_t> max_shard_size = std::nullopt;
  ProgressCallback progress = nullptr;
  /// If it asks to stop in time, `convert` throws `Cancelled`.
  StopToken stop = {};
};

struct ConvertResult {
  std::filesystem::path path;  ///< Of the new index, or of the one new file.
  /// As that checkpoint lists them, and the files that hold them.
  std::vector<TensorInfo> tensors;
  std::vector<std::filesystem::path> files;
  /// The config, the tokenizer and the like, which were copied from the model's folder.
  std::vector<std::filesystem::path> copied_files;
  /// What the user should know of the result, such as values that overflowed, as sentences.
  std::vector<std::string> warnings;
};

/// Writes any checkpoint as safetensors, a few MiB at a time, and whole or not at all, as `save`
/// does. `destination` is a folder, unless it ends in ".safetensors" or ".safetensors.index.json".
/// From a model's folder to another, the small files are copied too, and the config is brought up
/// to date. Throws `InvalidArgument` rather than replace a file of the source.
ConvertResult convert(const Checkpoint& source, const std::filesystem::path& destination,
                      const ConvertOptions& options = {});
ConvertResult convert(const std::filesystem::path& source, const std::filesystem::path& destination,
                      const ConvertOptions& options = {});

/// A sentence for the user if the cast that gave `loaded`, a whole tensor in row-major order, met
/// finite values too large for its dtype. Otherwise empty. It reads `loaded` from its device, and
/// the file only if that has a value at the dtype's limit. `dequantize` is as it was for the load.
[[nodiscard]] std::string overflow_warning(const Checkpoint& checkpoint, std::string_view name,
                                           const BufferView& loaded, bool dequantize = false);

[[nodiscard]] std::string to_string(const ConvertOptions& options);
[[nodiscard]] std::string to_string(const ConvertResult& result);

}  // namespace ferry

#pragma GCC visibility pop
