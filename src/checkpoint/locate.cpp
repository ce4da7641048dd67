#include "checkpoint/locate.hpp"

#include <algorithm>
#include <iterator>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/model_names.hpp"
#include "formats/index.hpp"
#include "formats/safetensors.hpp"
#include "formats/shard_name.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

Names ending_in(const Names& names, std::span<const std::string_view> endings) {
  Names matches;
  for (const std::string& name : names) {
    if (ends_with_any(name, endings)) matches.push_back(name);
  }
  return matches;
}

/// Whether `name` is `whole` or a part of it: another split of a GGUF model, or a shard that a
/// killed save left behind.
bool belongs_to(const std::string& whole, const std::string& name) {
  const std::optional<ShardName> part = ShardName::parse(name);
  if (!part || name == whole) return name == whole;
  const std::optional<ShardName> split = ShardName::parse(whole);
  if (split) return split->stem == part->stem && split->count == part->count;
  const fs::path file(whole);
  return part->stem == file.stem() && file.extension() == safetensors_extension;
}

/// Drops the files that only accompany another: "unet.fp16.safetensors" beside "unet.safetensors",
/// and a GGUF model's image projector. If that would drop all of them, none is dropped.
Names without_companions(const Names& candidates) {
  Names kept = candidates;
  std::erase_if(kept, [&](const fs::path& name) {
    if (name.extension() == ".gguf") return name.native().find("mmproj") != std::string::npos;
    return name.stem().has_extension() &&
           std::ranges::binary_search(candidates,
                                      name.stem().stem().native() + name.extension().native());
  });
  return kept.empty() ? candidates : kept;
}

/// Picks from `found` the first file with a usual stem and `ending`, or else the only checkpoint
/// among them. Throws `BadFormat` if there is no such single checkpoint.
std::string choose(const fs::path& folder, const Names& found, std::string_view ending) {
  for (const std::string_view stem : usual_stems) {
    if (std::string usual = concat(stem, ending); std::ranges::count(found, usual) > 0) {
      return usual;
    }
  }
  const Names candidates = without_companions(found);
  // Any part of a GGUF model leads to the rest, but a safetensors shard needs its index.
  const auto whole = std::ranges::find_if(candidates, [](const std::string& name) {
    const std::optional<ShardName> part = ShardName::parse(name);
    return !part || part->count == 1 || part->extension == ".gguf";
  });
  const auto is_part = [&](const std::string& name) { return belongs_to(*whole, name); };
  if (whole != candidates.end() && std::ranges::all_of(candidates, is_part)) return *whole;
  fail_on(folder, ErrorCode::BadFormat, "the folder has ",
          ending.ends_with(".json") ? "" : "no index and ", "no single checkpoint, but ",
          some_of(candidates), "; name the file to open");
}

/// Chooses among the names with the first of `endings` that any name has. Empty if none matches.
fs::path find_by_ending(const fs::path& folder, const Names& names, const Names& endings) {
  for (const std::string_view ending : endings) {
    const Names found = ending_in(names, {&ending, 1});
    if (!found.empty()) return folder / choose(folder, found, ending);
  }
  return {};
}

fs::path find_variant(const fs::path& folder, const Names& names, const std::string& variant) {
  // Older releases of diffusers put the variant before "index".
  fs::path found = find_by_ending(
      folder, names,
      {concat(index_ending, '.', variant, ".json"), concat(".safetensors.", variant, index_suffix),
       concat('.', variant, safetensors_extension), concat(".bin.index.", variant, ".json"),
       concat('.', variant, ".bin")});
  if (!found.empty()) return found;
  fail_as_missing(folder, "the folder has no variant ", quote(variant), ", but ", some_of(names));
}

fs::path find_in_folder(const fs::path& folder, Names names) {
  // If the folder has a variant's index, shards are ignored here, and that index is chosen only if
  // there is no other safetensors or GGUF checkpoint.
  Names variant_indexes;
  std::ranges::copy_if(names, std::back_inserter(variant_indexes), [](const fs::path& name) {
    return name.extension() == ".json" && name.stem().stem().native().ends_with(index_ending);
  });
  if (!variant_indexes.empty()) {
    std::erase_if(names, [](const std::string& name) {
      return name.ends_with(safetensors_extension) && ShardName::parse(name);
    });
  }
  fs::path found = find_by_ending(
      folder, names,
      {std::string(plain_index_ending), std::string(safetensors_extension), ".gguf"});
  if (!found.empty()) return found;
  if (!variant_indexes.empty()) return folder / choose(folder, variant_indexes, ".json");
  found = find_by_ending(folder, names, {concat(".bin", index_suffix)});
  if (!found.empty()) return found;

  // Training leaves other files of these kinds beside its model, so the usual names come first.
  const Names others = ending_in(names, fallback_endings);
  for (const std::string_view stem : usual_stems) {
    if (const std::string usual = concat(stem, ".bin"); std::ranges::count(others, usual) > 0) {
      return folder / usual;
    }
  }
  if (others.size() == 1 && !ShardName::parse(others.front())) return folder / others.front();
  fail_on(folder, ErrorCode::BadFormat, "the folder has no .safetensors file and no .gguf file",
          others.empty() ? "" : ", only " + some_of(others) + "; name the file to open");
}

/// The subfolders of a diffusers pipeline that hold weights. Empty for any other folder.
Names parts_of_pipeline(const FileStore& store, const fs::path& folder, Names names) {
  if (std::ranges::count(names, "model_index.json") == 0) return {};
  std::erase_if(names, [&](const std::string& name) {
    return !store.has_folder(folder / name) ||
           ending_in(store.list(folder / name), pipeline_endings).empty();
  });
  return names;
}

fs::path find_checkpoint(const FileStore& store, const fs::path& folder,
                         const std::string& variant) {
  const Names names = store.list(folder);
  try {
    return variant.empty() ? find_in_folder(folder, names) : find_variant(folder, names, variant);
  } catch (const Error&) {
    const Names parts = parts_of_pipeline(store, folder, names);
    if (parts.empty()) throw;
    fail_on(folder, ErrorCode::BadFormat, "this is a diffusers pipeline, with a checkpoint in ",
            "each of the subfolders ", some_of(parts), "; open them one by one");
  }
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

bool is_in_hub_cache(const FileStore& store, const fs::path& folder) {
  const auto has = [&](const char* name) { return store.has_folder(folder / name); };
  return has("snapshots") && (has("blobs") || has("refs"));
}

fs::path locate_checkpoint(const FileStore& store, const fs::path& path,
                           const OpenOptions& options) {
  const bool is_file = store.has_file(path);
  const bool is_folder = !is_file && store.has_folder(path);
  const bool is_cached = is_folder && is_in_hub_cache(store, path);
  if ((!options.revision.empty() && !is_cached) || (!options.variant.empty() && !is_folder)) {
    if (!is_file && !is_folder) fail_as_missing(path, "there is no such folder");
    fail_on(path, ErrorCode::InvalidArgument, "only a folder has variants, and only one in the ",
            "Hugging Face cache has revisions");
  }
  if (is_file) return path;
  if (is_folder) {
    return find_checkpoint(store, is_cached ? snapshot_of(store, path, options.revision) : path,
                           options.variant);
  }
  // The path may be the name under which shards were saved, or a folder that cannot be listed.
  const fs::path usual = path / default_file_name;
  const std::string suffix(index_suffix);
  for (const std::string& name :
       {path.native() + suffix, usual.native() + suffix, usual.native()}) {
    if (store.has_file(name)) return name;
  }
  return path;
}

}  // namespace ferry::detail
