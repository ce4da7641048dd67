#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ferry/source.hpp>

#include "io/file.hpp"

namespace ferry::detail {

/// The files of a user's `FileSystem`, or if there is none, of this machine.
class FileStore {
 public:
  FileStore() = default;
  FileStore(std::shared_ptr<FileSystem> file_system, StopToken stop) noexcept
      : file_system_(std::move(file_system)), stop_(std::move(stop)) {}

  [[nodiscard]] bool is_local() const noexcept { return !file_system_; }

  /// Null if there is no such file. Throws `Io` if there is one that will not open.
  [[nodiscard]] std::unique_ptr<File> try_open(const std::filesystem::path& path) const;
  /// Throws `Io`.
  [[nodiscard]] std::unique_ptr<File> open(const std::filesystem::path& path) const;

  [[nodiscard]] bool has_file(const std::filesystem::path& path) const;
  /// A user's file system has only folders that list something.
  [[nodiscard]] bool has_folder(const std::filesystem::path& path) const;

  /// In order. Hidden files are left out: macOS leaves a "._" twin beside each file that it copies.
  [[nodiscard]] std::vector<std::string> list(const std::filesystem::path& folder) const;

  /// As `FileSystem::location_of`. The store is not local.
  [[nodiscard]] std::string location_of(const std::filesystem::path& path) const {
    return call_storage(path, [&] { return file_system_->location_of(path.native()); });
  }

 private:
  [[nodiscard]] std::shared_ptr<Source> open_source(const std::filesystem::path& path) const;

  std::shared_ptr<FileSystem> file_system_;
  StopToken stop_;
};

}  // namespace ferry::detail
