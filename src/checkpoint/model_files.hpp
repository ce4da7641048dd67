#pragma once

#include <filesystem>
#include <list>
#include <string>
#include <vector>

#include <ferry/convert.hpp>

#include "checkpoint/atomic_save.hpp"
#include "checkpoint/catalog.hpp"

namespace ferry::detail {

/// The limit for the files beside the weights, such as a config or a tokenizer.
inline constexpr std::size_t largest_model_file = std::size_t{64} << 20U;

/// A folder that may be about to be made. If it was not there before, and is empty in the end, it
/// is removed again.
class NewFolder {
 public:
  explicit NewFolder(std::filesystem::path path);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder();

 private:
  std::filesystem::path path_;  // Empty if it was there.
};

/// Copies of the small files in a model's folder, such as its config and its tokenizer, for the
/// folder that it is converted into. They stay under hidden names until `commit`.
class ModelFiles {
 public:
  /// What is left out, or cannot be brought up to date, is added to `warnings`.
  ModelFiles(const Catalog& source, std::filesystem::path destination,
             const ConvertOptions& options, std::vector<std::string>& warnings);

  /// Puts them in place, and gives their paths.
  std::vector<std::filesystem::path> commit();

 private:
  std::vector<std::filesystem::path> find_files(const Catalog& source);
  void stage(const std::filesystem::path& name);
  [[nodiscard]] std::string up_to_date(const File& config) const;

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
