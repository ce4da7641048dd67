#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <ferry/checkpoint.hpp>

#include "io/file_store.hpp"

namespace ferry::detail {

/// Returns the file or index to open for `path`, which may be a file, a folder, a model's folder in
/// the Hugging Face cache, or the name under which shards were saved. Throws if a folder has no
/// checkpoint, or no clear choice.
std::filesystem::path locate_checkpoint(const FileStore& store, const std::filesystem::path& path,
                                        const OpenOptions& options);

/// The files that transformers would prefer to `chosen`, if they existed in its folder: the single
/// file instead of an index, and PyTorch's files instead of a file with an unusual name.
std::vector<std::filesystem::path> preferred_by_transformers(const std::filesystem::path& chosen);

/// Creates the folder that `file` is to be saved into, if needed. Throws `InvalidArgument` if the
/// folder is in the Hugging Face cache, or if opening it afterwards would find another checkpoint.
void prepare_folder_for(const std::filesystem::path& file);

/// The name that the library which wrote `checkpoint`, a file or an index, gives to a model's
/// safetensors file.
std::string usual_name_for(const std::filesystem::path& checkpoint);

}  // namespace ferry::detail
