#pragma once

#include <filesystem>

#include <ferry/save.hpp>

namespace ferry::detail {

/// Interprets the path that was given to a save. Constructing one does not change the file system.
struct SaveTarget {
  SaveTarget(const std::filesystem::path& path, const SaveOptions& options);

  std::filesystem::path file;      ///< The path that the checkpoint would have as a single file.
  std::filesystem::path folder;    ///< Empty unless the path names a folder.
  bool indexed = false;            ///< Whether the path names an index.
  std::filesystem::path identity;  ///< `file` in canonical form, to compare targets by.

 private:
  void interpret(const std::filesystem::path& path, const SaveOptions& options);
};

}  // namespace ferry::detail
