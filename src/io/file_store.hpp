#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ferry/source.hpp>

#include "io/file.hpp"

namespace ferry::detail {

/// Opens and lists files: those of a `FileSystem` if one is given, and otherwise local ones.
class FileStore {
 public:
  FileStore() = default;
  FileStore(std::shared_ptr<FileSystem> file_system, StopToken stop) noexcept
      : file_system_(std::move(file_system)), stop_(std::move(stop)) {}

  [[nodiscard]] bool is_local() const noexcept { return !file_system_; }

  /// Returns null if there is no such file. Throws `Io` if the file exists but cannot be opened.
  [[nodiscard]] std::unique_ptr<File> try_open(const std::filesystem::path& path) const;
  /// Throws `Io`.
  [[nodiscard]] std::unique_ptr<File> open(const std::filesystem::path& path) const;

  [[nodiscard]] bool has_file(const std::filesystem::path& path) const;
  /// In a `FileSystem`, a folder exists only if its listing is not empty.
  [[nodiscard]] bool has_folder(const std::filesystem::path& path) const;

  /// The sorted names in a folder. Hidden files are left out, because macOS writes a "._" file
  /// beside each file that it copies.
  [[nodiscard]] std::vector<std::string> list(const std::filesystem::path& folder) const;

  /// Calls `FileSystem::location_of`. The store must not be local.
  [[nodiscard]] std::string location_of(const std::filesystem::path& path) const {
    return call_storage(path, [&] { return file_system_->location_of(path.native()); });
  }

 private:
  [[nodiscard]] std::shared_ptr<Source> open_source(const std::filesystem::path& path) const;

  std::shared_ptr<FileSystem> file_system_;
  StopToken stop_;
};

}  // namespace ferry::detail
