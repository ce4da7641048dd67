#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "checkpoint/name_table.hpp"
#include "formats/header.hpp"
#include "io/file_store.hpp"

namespace ferry::detail {

/// An open checkpoint.
struct Catalog {
  /// The checkpoint at a file or a folder, as one save left it, even while others replace it.
  /// Throws `Io` or `BadFormat`.
  static std::shared_ptr<Catalog> open(const std::filesystem::path& given,
                                       const OpenOptions& options);

  /// Reads the header of this file and of those that it leads to, and checks that they agree.
  Catalog(std::unique_ptr<File> first, const FileStore& store);

  /// Throws `InvalidArgument` if there is none.
  [[nodiscard]] const TensorInfo& tensor(std::string_view name) const;

  std::filesystem::path path;        ///< Of the index, or of the file that was opened.
  std::filesystem::path local_path;  ///< The same, absolute, if it is on this machine.
  std::vector<std::filesystem::path> paths;
  std::vector<std::unique_ptr<File>> files;
  Header contents;
  NameTable by_name;
};

}  // namespace ferry::detail
