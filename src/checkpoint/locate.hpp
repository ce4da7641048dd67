#pragma once

#include <filesystem>

#include <ferry/checkpoint.hpp>

#include "io/file_store.hpp"

namespace ferry::detail {

/// Returns the file or index to open for `path`, which may be a file, a folder, a model's folder in
/// the Hugging Face cache, or the name under which shards were saved. Throws if a folder has no
/// checkpoint, or no clear choice.
std::filesystem::path locate_checkpoint(const FileStore& store, const std::filesystem::path& path,
                                        const OpenOptions& options);

/// Whether `folder` is a model's folder in the Hugging Face cache, with a snapshot for each
/// revision.
bool is_in_hub_cache(const FileStore& store, const std::filesystem::path& folder);

}  // namespace ferry::detail
