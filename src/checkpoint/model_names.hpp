#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// What libraries call the files of a model's weights. The lists differ on purpose, since each
/// answers another question. Check all of them when adding a format.
namespace ferry::detail {

/// What transformers, diffusers and peft call their weights, before the extension. Opening a folder
/// prefers these, in this order.
inline constexpr auto usual_stems = std::to_array<std::string_view>(
    {"model", "pytorch_model", "diffusion_pytorch_model", "adapter_model"});

/// How the name of a whole model starts, in any library. `convert` takes such a file for another
/// copy of the source's weights, and leaves it behind without a warning.
inline constexpr auto whole_model_stems =
    std::to_array<std::string_view>({"model", "pytorch_model", "diffusion_pytorch_model",
                                     "tf_model", "flax_model", "rust_model", "consolidated"});

/// The endings of weights in any format. `convert` never copies such a file.
inline constexpr auto weights_endings = std::to_array<std::string_view>(
    {".safetensors", ".gguf", ".bin", ".pt", ".pth", ".ckpt", ".npz", ".npy", ".h5", ".ot",
     ".msgpack", ".onnx", ".onnx_data", ".tflite"});

/// The endings that opening a folder falls back on if it has no safetensors or GGUF file. The last
/// two cannot be loaded, but opening such a file tells the user how to convert it.
inline constexpr auto fallback_endings = std::to_array<std::string_view>(
    {".bin", ".pt", ".pth", ".ckpt", ".npz", ".npy", ".h5", ".onnx"});

/// The endings of the weights in the subfolders of a diffusers pipeline.
inline constexpr auto pipeline_endings =
    std::to_array<std::string_view>({".safetensors", ".bin", ".gguf"});

/// The endings by which a destination of `convert` asks for a format that cannot be written.
inline constexpr auto unwritable_endings =
    std::to_array<std::string_view>({".gguf", ".pt", ".pth", ".bin", ".npz", ".npy", ".onnx"});

/// How the name of a safetensors index ends, before any variant and ".json".
inline constexpr std::string_view index_ending = ".safetensors.index";
/// How the name of a safetensors index ends if it has no variant.
inline constexpr std::string_view plain_index_ending = ".safetensors.index.json";

bool starts_with_any(std::string_view name, std::span<const std::string_view> stems) noexcept;
bool ends_with_any(std::string_view name, std::span<const std::string_view> endings) noexcept;

/// Whether `name` is that of a file of weights in any format, or of an index of such files.
bool holds_weights(std::string_view name);

/// The files that transformers would prefer to `chosen`, if they existed in its folder: the single
/// file instead of an index, and PyTorch's files instead of a file with an unusual name.
std::vector<std::filesystem::path> preferred_by_transformers(const std::filesystem::path& chosen);

/// The name that the library which wrote `checkpoint`, a file or an index, gives to a model's
/// safetensors file.
std::string usual_name_for(const std::filesystem::path& checkpoint);

}  // namespace ferry::detail
