#include "checkpoint/save_folder.hpp"

#include <string>
#include <utility>
#include <vector>

#include <unistd.h>

#include "checkpoint/locate.hpp"
#include "checkpoint/model_names.hpp"
#include "formats/index.hpp"
#include "io/file_store.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

}  // namespace

NewFolder::NewFolder(fs::path path) {
  if (std::error_code unreadable; !fs::exists(path, unreadable)) path_ = std::move(path);
}

NewFolder::~NewFolder() {
  if (!path_.empty()) ::rmdir(path_.c_str());
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to("make the folder", folder, error.value());
}

void prepare_folder_for(const fs::path& file) {
  const fs::path folder = file.parent_path();
  make_folder(folder);
  const FileStore store;
  if (is_in_hub_cache(store, folder)) {
    fail_on(folder, ErrorCode::InvalidArgument,
            "the Hugging Face cache holds only what was downloaded; save somewhere else");
  }
  const std::string own_index = concat(file.filename().native(), index_suffix);
  std::vector<std::string> other_indexes = store.list(folder);
  std::erase_if(other_indexes, [&](const std::string& name) {
    return !name.ends_with(plain_index_ending) || name == own_index;
  });
  if (other_indexes.empty()) return;
  fail_on(folder, ErrorCode::InvalidArgument, "the folder has another checkpoint, ",
          some_of(other_indexes), "; name the file to save to");
}

}  // namespace ferry::detail
