#include "checkpoint/save_target.hpp"

#include "base/error.hpp"
#include "checkpoint/model_names.hpp"
#include "checkpoint/pending_saves.hpp"
#include "formats/index.hpp"
#include "formats/safetensors.hpp"
#include "remote/location.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

fs::path identity_of(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(path, error).parent_path(), error) / path.filename();
}

}  // namespace

SaveTarget::SaveTarget(const fs::path& path, const SaveOptions& options) : file(path) {
  if (path.empty()) fail(ErrorCode::InvalidArgument, "the path is empty");
  if (has_scheme(path)) {
    fail(ErrorCode::Unsupported, "a URL cannot be written to; save to a folder, and upload that");
  }
  if (!options.only_this_file) interpret(path, options);
  identity = identity_of(file);
}

void SaveTarget::interpret(const fs::path& path, const SaveOptions& options) {
  const std::string& name = path.native();
  indexed = name.ends_with(plain_index_ending);
  // A file or folder that a pending background save will create counts as existing.
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error) ||
                         !pending_saves_to(identity_of(path / default_file_name)).empty();
  const bool is_file = fs::exists(path, error) || !pending_saves_to(identity_of(path)).empty();
  const bool for_shards = options.max_shard_size && !name.ends_with(safetensors_extension);
  if (indexed) {
    file = name.substr(0, name.size() - index_suffix.size());
  } else if (!path.has_filename() || is_folder || (for_shards && !is_file)) {
    folder = path;
    file /= default_file_name;
  }
}

}  // namespace ferry::detail
