#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <ferry/checkpoint.hpp>

#include "io/file_store.hpp"

namespace ferry::detail {

/// The file or index to open for `path`, which may be a folder, a model's folder in the Hugging
/// Face cache, or the name under which shards were saved. Throws if the choice is not plain.
std::filesystem::path locate_checkpoint(const FileStore& store, const std::filesystem::path& path,
                                        const OpenOptions& options);

/// The files that transformers would take instead of the one that was chosen in a folder, if they
/// were there: the single file for an index, and PyTorch's files for one with an unusual name.
std::vector<std::filesystem::path> preferred_by_transformers(const std::filesystem::path& chosen);

/// Makes the folder that `file` is to be saved into, if it is not there. Throws `InvalidArgument`
/// if opening the folder afterwards would find another checkpoint.
void prepare_folder_for(const std::filesystem::path& file);

/// What the safetensors file of a model is called by the library that wrote this file or index.
std::string usual_name_for(const std::filesystem::path& checkpoint);

}  // namespace ferry::detail
