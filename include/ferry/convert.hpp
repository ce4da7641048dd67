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

/// The options of `convert`.
struct ConvertOptions {
  /// The names of the tensors to write. The default is all of them.
  std::optional<std::vector<std::string>> names = std::nullopt;
  /// The dtype that floating-point tensors are cast to. The parts of a quantised weight are not
  /// cast unless `dequantize` is set.
  std::optional<DType> dtype = std::nullopt;
  /// If true, quantised weights are decoded, as by `LoadOptions::dequantize`.
  bool dequantize = false;
  /// The most bytes of tensors in one file, as in `SaveOptions`.
  std::optional<std::size_t> max_shard_size = std::nullopt;
  /// A function to call as the conversion advances.
  ProgressCallback progress = nullptr;
  /// Cancels the conversion, which then throws `Cancelled`, unless it is too late to stop.
  StopToken stop = {};
};

/// Describes the checkpoint that `convert` wrote.
struct ConvertResult {
  std::filesystem::path path;       ///< The path of the new index, or of the only new file.
  std::vector<TensorInfo> tensors;  ///< The tensors, as the new checkpoint lists them.
  std::vector<std::filesystem::path> files;  ///< The files that hold the tensors.
  /// The small files that were copied from the model's folder, such as its config and tokenizer.
  std::vector<std::filesystem::path> copied_files;
  /// Sentences for the user about the result, such as that some values overflowed.
  std::vector<std::string> warnings;
};

/// Writes any checkpoint as safetensors, a few MiB at a time, and blocks until it is on the disk.
/// As with `save`, the result is whole or absent. `destination` is a folder unless it ends in
/// ".safetensors" or ".safetensors.index.json". From one model folder to another, the small files
/// are copied too, and the config is updated to match.
///
/// Throws `InvalidArgument` rather than replace a file of the source, and `Unsupported` for GGUF's
/// quantised types unless `dequantize` is set.
ConvertResult convert(const Checkpoint& source, const std::filesystem::path& destination,
                      const ConvertOptions& options = {});
/// Opens the checkpoint at `source`, and converts it.
ConvertResult convert(const std::filesystem::path& source, const std::filesystem::path& destination,
                      const ConvertOptions& options = {});

/// Returns a sentence for the user if a load cast finite values that were too large for the new
/// dtype, and otherwise an empty string. `loaded` is the whole of the tensor `name` as it was
/// loaded, and `dequantize` is the option of that load.
///
/// Blocks while it reads `loaded`, and also reads the file if some value is at the dtype's limit.
/// Throws `InvalidArgument` unless `loaded` is typed and contiguous.
[[nodiscard]] std::string overflow_warning(const Checkpoint& checkpoint, std::string_view name,
                                           const BufferView& loaded, bool dequantize = false);

/// Describes the options as text, without blocking.
[[nodiscard]] std::string to_string(const ConvertOptions& options);
/// Describes the result as text, without blocking.
[[nodiscard]] std::string to_string(const ConvertResult& result);

}  // namespace ferry

#pragma GCC visibility pop
