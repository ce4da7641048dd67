#pragma once

#include <filesystem>

#include <ferry/save.hpp>

namespace ferry::detail {

/// What the path of a save means. Making one changes nothing.
struct SaveTarget {
  SaveTarget(const std::filesystem::path& path, const SaveOptions& options);

  std::filesystem::path file;    ///< The checkpoint's name as one file.
  std::filesystem::path folder;  ///< If the path is one.
  bool indexed = false;
  std::filesystem::path identity;  ///< The same however the path is spelled.

 private:
  void interpret(const std::filesystem::path& path, const SaveOptions& options);
};

}  // namespace ferry::detail
