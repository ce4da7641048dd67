#pragma once

#include <filesystem>

namespace ferry::detail {

/// Guards a folder that may be about to be created. The destructor removes the folder if it did not
/// exist at construction and is empty.
class NewFolder {
 public:
  explicit NewFolder(std::filesystem::path path);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder();

 private:
  std::filesystem::path path_;  // Empty if the folder already existed.
};

/// Creates `folder` and its parents, if needed. Throws `Io`.
void make_folder(const std::filesystem::path& folder);

/// Creates the folder that `file` is to be saved into, if needed. Throws `InvalidArgument` if the
/// folder is in the Hugging Face cache, or if opening it afterwards would find another checkpoint.
void prepare_folder_for(const std::filesystem::path& file);

}  // namespace ferry::detail
