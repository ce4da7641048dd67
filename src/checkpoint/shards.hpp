#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "formats/header.hpp"
#include "io/file_store.hpp"

namespace ferry::detail {

/// One file of a checkpoint that has several.
struct OpenShard {
  std::unique_ptr<File> file;
  Header header;
};

/// Opens the files called `names` in the folder of `owner`, and reads their headers. If `owner` is
/// a link, the link's own folder is used. If any files are missing, the error names them all.
std::vector<OpenShard> open_shards(const FileStore& store, const std::filesystem::path& owner,
                                   const std::vector<std::string>& names,
                                   Header (*read_header)(const File&));

}  // namespace ferry::detail
