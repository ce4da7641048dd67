#include "checkpoint/locate.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "formats/index.hpp"
#include "formats/safetensors.hpp"
#include "formats/shard_name.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

Names ending_in(const Names& names, std::initializer_list<std::string_view> endings) {
  Names matches;
  for (const std::string& name : names) {
    if (std::ranges::any_of(endings, [&](auto ending) { return name.ends_with(ending); })) {
      matches.push_back(name);
    }
  }
  return matches;
}

std::string some_of(const Names& names) {
  constexpr std::size_t most = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(most, names.size()); ++i) {
    text += (i > 0 ? ", " : "") + quote(names[i]);
  }
  return names.size() > most ? concat(text, " and ", names.size() - most, " more") : text;
}

/// Whether `name` is `whole` or a part of it: another split of a GGUF model, or a shard that a save
/// was killed before it could remove.
bool belongs_to(const std::string& whole, const std::string& name) {
  const std::optional<ShardName> part = ShardName::parse(name);
  if (!part || name == whole) return name == whole;
  const std::optional<ShardName> split = ShardName::parse(whole);
  if (split) return split->stem == part->stem && split->count == part->count;
  const fs::path file(whole);
  return part->stem == file.stem() && file.extension() == safetensors_extension;
}

/// The one checkpoint that `candidates` hold, or else the one `preferred`.
std::string choose(const fs::path& folder, const Names& candidates, const std::string& preferred) {
  if (std::ranges::count(candidates, preferred) > 0) return preferred;
  // Any part of a GGUF model leads to the rest, but a safetensors shard needs its index.
  const auto whole = std::ranges::find_if(candidates, [](const std::string& name) {
    const std::optional<ShardName> part = ShardName::parse(name);
    return !part || part->count == 1 || part->extension == ".gguf";
  });
  const auto is_part = [&](const std::string& name) { return belongs_to(*whole, name); };
  if (whole != candidates.end() && std::ranges::all_of(candidates, is_part)) return *whole;
  fail_on(folder, ErrorCode::BadFormat, "the folder has ",
          preferred.ends_with(index_suffix) ? "" : "no index and ", "no single checkpoint, but ",
          some_of(candidates), "; name the file to open");
}

fs::path find_variant(const fs::path& folder, const Names& names, const std::string& variant) {
  const std::string index = concat(".safetensors.index.", variant, ".json");
  const std::string file = concat('.', variant, safetensors_extension);
  for (const std::string& ending : {index, file}) {
    const Names found = ending_in(names, {ending});
    if (!found.empty()) return folder / choose(folder, found, "model" + ending);
  }
  fail_as_missing(folder, "the folder has no variant ", quote(variant), ", but ", some_of(names));
}

fs::path find_in_folder(const fs::path& folder, const Names& names) {
  const std::string file(default_file_name);
  if (const Names found = ending_in(names, {".safetensors.index.json"}); !found.empty()) {
    return folder / choose(folder, found, file + std::string(index_suffix));
  }
  for (const std::string_view extension : {safetensors_extension, std::string_view(".gguf")}) {
    const Names found = ending_in(names, {extension});
    if (!found.empty()) return folder / choose(folder, found, file);
  }
  // Reading it tells the user what it is and how to convert it.
  const Names others = ending_in(names, {".bin", ".pt", ".pth", ".ckpt", ".h5", ".onnx"});
  if (others.size() == 1) return folder / others.front();
  fail_on(folder, ErrorCode::BadFormat, "the folder has no .safetensors file and no .gguf file",
          others.empty() ? "" : ", only " + some_of(others));
}

/// In the Hugging Face cache, a model's folder has a snapshot for each revision.
bool is_in_cache(const FileStore& store, const fs::path& folder) {
  const auto has = [&](const char* name) { return store.has_folder(folder / name); };
  return has("snapshots") && (has("blobs") || has("refs"));
}

fs::path snapshot_of(const FileStore& store, const fs::path& folder, const std::string& revision) {
  const fs::path snapshots = folder / "snapshots";
  const Names commits = store.list(snapshots);
  std::string commit = revision.empty() ? "main" : revision;
  if (const fs::path reference = folder / "refs" / commit; store.has_file(reference)) {
    const std::string text = store.open(reference)->start();
    commit = text.substr(0, text.find_first_of(" \r\n"));
  }
  if (std::ranges::count(commits, commit) > 0) return snapshots / commit;
  if (!revision.empty()) {
    fail_as_missing(snapshots, "there is no revision ", quote(revision), ", but ",
                    some_of(commits));
  }
  if (commits.size() == 1) return snapshots / commits.front();
  fail_on(snapshots, ErrorCode::BadFormat, "there are ", commits.size(),
          " revisions and none is the main one", commits.empty() ? "" : "; name one of ",
          some_of(commits));
}

}  // namespace

fs::path locate_checkpoint(const FileStore& store, const fs::path& path,
                           const OpenOptions& options) {
  const bool is_file = store.has_file(path);
  const bool is_folder = !is_file && store.has_folder(path);
  const bool is_cached = is_folder && is_in_cache(store, path);
  if ((!options.revision.empty() && !is_cached) || (!options.variant.empty() && !is_folder)) {
    if (!is_file && !is_folder) fail_as_missing(path, "there is no such folder");
    fail_on(path, ErrorCode::InvalidArgument, "only a folder has variants, and only one in the ",
            "Hugging Face cache has revisions");
  }
  if (is_file) return path;
  if (is_folder) {
    const fs::path folder = is_cached ? snapshot_of(store, path, options.revision) : path;
    const Names names = store.list(folder);
    return options.variant.empty() ? find_in_folder(folder, names)
                                   : find_variant(folder, names, options.variant);
  }
  // The name under which shards were saved, or a folder that cannot be listed.
  const fs::path usual = path / default_file_name;
  const std::string suffix(index_suffix);
  for (const std::string& name :
       {path.native() + suffix, usual.native() + suffix, usual.native()}) {
    if (store.has_file(name)) return name;
  }
  return path;
}

void prepare_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to("make the folder", folder, error.value());
  const FileStore store;
  if (is_in_cache(store, folder)) {
    fail_on(folder, ErrorCode::InvalidArgument,
            "the Hugging Face cache holds only what was downloaded; save somewhere else");
  }
  Names others = ending_in(store.list(folder), {".safetensors.index.json"});
  std::erase(others, concat(default_file_name, index_suffix));
  if (others.empty()) return;
  fail_on(folder, ErrorCode::InvalidArgument, "the folder has another checkpoint, ",
          some_of(others), "; name the file to save to");
}

}  // namespace ferry::detail
