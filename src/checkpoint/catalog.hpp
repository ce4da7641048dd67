#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/decoded_tensors.hpp"
#include "checkpoint/name_table.hpp"
#include "formats/header.hpp"
#include "io/file_store.hpp"

namespace ferry::detail {

class HttpClient;

/// Where a tensor's elements are to be read from.
struct StoredTensor {
  const File* file;
  std::uint64_t offset;
  Layout layout;
};

/// An open checkpoint.
struct Catalog {
  /// The checkpoint at a file or a folder, as one save left it, even while others replace it.
  /// Throws `Io` or `BadFormat`.
  static std::shared_ptr<Catalog> open(const std::filesystem::path& given,
                                       const OpenOptions& options);

  /// Reads the header of this file and of those that it leads to, and checks that they agree.
  Catalog(std::unique_ptr<File> first, const FileStore& store, bool only_safetensors = false);

  /// Throws `InvalidArgument` if there is none, or `BadFormat` if it is `absent`.
  [[nodiscard]] const TensorInfo& tensor(std::string_view name) const;
  [[nodiscard]] StoredTensor stored(const TensorInfo& tensor) const;
  /// Throws `OutOfRange` unless there is such a file, with such bytes.
  [[nodiscard]] const File& file(std::size_t index, Range stored) const;

  std::filesystem::path path;                ///< Of the index, or of the file that was opened.
  std::filesystem::path local_path;          ///< The same, absolute, if it is on this machine.
  std::string location;                      ///< What opens it again, if anything does.
  std::shared_ptr<const HttpClient> client;  ///< Null unless it was opened from a server.
  std::shared_ptr<FileSystem> file_system;   ///< Null for this machine's.
  /// It was opened as a folder or an index, so the files beside it are taken to be the model's.
  bool owns_folder = false;
  std::vector<std::filesystem::path> paths;
  std::vector<std::unique_ptr<File>> files;
  Header contents;
  NameTable by_name;
  DecodedTensors decoded;
  /// The tensors that the index lists and their shards lack, each with that shard.
  std::map<std::string, std::size_t, std::less<>> absent;
  std::vector<std::string> warnings;
};

}  // namespace ferry::detail
