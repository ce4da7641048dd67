#pragma once

#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include <ferry/convert.hpp>

#include "checkpoint/atomic_save.hpp"
#include "checkpoint/catalog.hpp"
#include "checkpoint/save_folder.hpp"

namespace ferry::detail {

/// The limit for the files beside the weights, such as a config or a tokenizer.
inline constexpr std::size_t largest_model_file = std::size_t{64} << 20U;

/// Copies the small files of a model's folder, such as its config and its tokenizer, into the
/// folder that it is converted into. The copies have hidden names until `commit`.
class ModelFiles {
 public:
  /// Makes the copies. Files that are left out, or cannot be updated, are reported in `warnings`.
  ModelFiles(const Catalog& source, std::filesystem::path destination,
             const ConvertOptions& options, std::vector<std::string>& warnings);

  /// Gives the copies their final names, and returns their paths.
  std::vector<std::filesystem::path> commit();

 private:
  void warn_if_config_is_outdated() const;
  std::vector<std::filesystem::path> find_files(const Catalog& source);
  void stage(const std::filesystem::path& name);
  [[nodiscard]] std::string up_to_date(const std::filesystem::path& path,
                                       const std::string& text) const;

  const FileStore store_;
  const std::filesystem::path source_;
  const std::filesystem::path destination_;
  const ConvertOptions& options_;
  std::vector<std::string>& warnings_;

  std::vector<std::string> left_out_;
  std::list<NewFolder> subfolders_;
  std::list<AtomicSave> copies_;
};

}  // namespace ferry::detail
