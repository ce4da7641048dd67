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
  /// Opens the checkpoint at a file or a folder. All its files come from the same save, even if
  /// other saves are replacing it. Throws `Io` or `BadFormat`.
  static std::shared_ptr<Catalog> open(const std::filesystem::path& given,
                                       const OpenOptions& options);

  /// Reads the header of `first` and of any shards that it refers to, and checks that they agree.
  Catalog(std::unique_ptr<File> first, const FileStore& store, bool only_safetensors = false);

  /// Throws `BadFormat` if the name is in `absent`, or `InvalidArgument` if it is unknown.
  [[nodiscard]] const TensorInfo& tensor(std::string_view name) const;
  [[nodiscard]] StoredTensor stored(const TensorInfo& tensor) const;
  /// Returns the file at `index`. Throws `OutOfRange` unless it exists and contains the range
  /// `stored`.
  [[nodiscard]] const File& file(std::size_t index, Range stored) const;

  std::filesystem::path path;                ///< The index, or the file that was opened.
  std::filesystem::path local_path;          ///< `path` made absolute. Empty unless it is local.
  std::string location;                      ///< A path or URL that reopens it, if there is one.
  std::shared_ptr<const HttpClient> client;  ///< Null unless it was opened from a server.
  std::shared_ptr<FileSystem> file_system;   ///< Null for local files.
  /// True if the checkpoint was opened by its folder or index. The other files in the folder are
  /// then taken to belong to the model.
  bool owns_folder = false;
  std::vector<std::filesystem::path> paths;
  std::vector<std::unique_ptr<File>> files;
  Header contents;
  NameTable by_name;
  DecodedTensors decoded;
  /// The tensors that the index lists but their shards lack, each with the number of its shard.
  std::map<std::string, std::size_t, std::less<>> absent;
  std::vector<std::string> warnings;
};

}  // namespace ferry::detail
