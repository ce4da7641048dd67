#include "checkpoint/model_files.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>
#include <utility>

#include "base/checked.hpp"
#include "checkpoint/model_names.hpp"
#include "formats/model_config.hpp"
#include "formats/quantisation_config.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_model_files = 50;  // Each keeps descriptors open until the commit.

/// These are requested by name if a remote listing shows nothing but weights, as a web server's
/// does.
constexpr std::array usual_model_files{"adapter_config.json",
                                       "added_tokens.json",
                                       "chat_template.jinja",
                                       "config.json",
                                       "generation_config.json",
                                       "merges.txt",
                                       "preprocessor_config.json",
                                       "special_tokens_map.json",
                                       "spiece.model",
                                       "tokenizer.json",
                                       "tokenizer.model",
                                       "tokenizer_config.json",
                                       "vocab.json",
                                       "vocab.txt"};

}  // namespace

ModelFiles::ModelFiles(const Catalog& source, fs::path destination, const ConvertOptions& options,
                       std::vector<std::string>& warnings)
    : store_(source.file_system, options.stop),
      source_((source.file_system ? source.path : source.local_path).parent_path()),
      destination_(std::move(destination)),
      options_(options),
      warnings_(warnings) {
  if (std::error_code absent; store_.is_local() && fs::equivalent(source_, destination_, absent)) {
    warn_if_config_is_outdated();
    return;
  }
  try {
    for (const fs::path& name : find_files(source)) stage(name);
  } catch (const Error& error) {
    // A signed URL or a narrow policy may give access to the weights alone.
    if (store_.is_local() || error.error_number() != EACCES) throw;
    warnings_.push_back(concat("not all of the model's small files were copied: ", error.what()));
  }
  if (left_out_.empty()) return;
  warnings_.push_back(concat("not copied from the model's folder: ", some_of(left_out_)));
}

/// When converting within one folder, its config is shared with the source, and is not changed.
void ModelFiles::warn_if_config_is_outdated() const {
  const std::unique_ptr<File> config = store_.try_open(source_ / "config.json");
  if (!config || config->size() > largest_model_file) return;
  const std::string text = config->read_text(0, config->size());
  if (up_to_date(config->path(), text) == text) return;
  warnings_.push_back(concat(printable(config->path().native()),
                             ": it still describes the source, and not the new weights"));
}

/// Lists the files to copy, with those in subfolders last. A subfolder that has weights is another
/// model, and is left out.
std::vector<fs::path> ModelFiles::find_files(const Catalog& source) {
  const std::vector<std::string> names = store_.list(source_);
  if (!store_.is_local() && std::ranges::all_of(names, holds_weights)) {
    return {usual_model_files.begin(), usual_model_files.end()};
  }
  std::set<std::string> source_files{source.path.filename().native()};
  for (const fs::path& path : source.paths) source_files.insert(path.filename().native());
  std::vector<fs::path> files;
  std::vector<fs::path> in_subfolders;
  for (const std::string& name : names) {
    if (options_.dequantize && is_quantisers_file(name)) continue;
    if (holds_weights(name)) {
      if (!starts_with_any(name, whole_model_stems) && !source_files.contains(name)) {
        left_out_.push_back(name);
      }
      continue;
    }
    if (store_.has_file(source_ / name)) {
      files.emplace_back(name);
      continue;
    }
    if (!store_.has_folder(source_ / name)) continue;
    const std::vector<std::string> inner_names = store_.list(source_ / name);
    if (std::ranges::any_of(inner_names, holds_weights)) {
      left_out_.push_back(name + '/');
    } else {
      for (const std::string& inner : inner_names) in_subfolders.push_back(fs::path(name) / inner);
    }
  }
  // The usual files come first, because the model needs them and only `most_model_files` are
  // copied.
  std::ranges::sort(files, {}, [](const fs::path& name) {
    return std::pair(std::ranges::count(usual_model_files, name.native()) == 0, name);
  });
  files.insert(files.end(), in_subfolders.begin(), in_subfolders.end());
  return files;
}

void ModelFiles::stage(const fs::path& name) {
  const fs::path from = source_ / name;
  // A server's listing is untrusted, and may name a path outside the folder.
  const bool stays_inside = name.is_relative() && std::ranges::count(name, fs::path("..")) == 0;
  if (std::error_code unreadable; !stays_inside || copies_.size() == most_model_files ||
                                  (store_.is_local() && !fs::is_regular_file(from, unreadable))) {
    return left_out_.push_back(name);
  }
  const std::unique_ptr<File> file = store_.try_open(from);
  if (!file) return;
  if (file->size() > largest_model_file) return left_out_.push_back(name);

  const fs::path to = destination_ / name;
  if (name.has_parent_path()) {
    subfolders_.emplace_front(to.parent_path());
    make_folder(to.parent_path());
  }
  std::string contents = file->read_text(0, file->size());
  if (name == "config.json") contents = up_to_date(file->path(), contents);
  AtomicSave& copy = copies_.emplace_back(
      to, 1, false, SaveOptions{.stop = options_.stop, .only_this_file = true});
  copy.next_file(contents.size()).write(0, std::as_bytes(std::span(contents)));
  copy.finish_file();
}

/// Returns `text`, the contents of the config at `path`, as it should be for the converted weights.
std::string ModelFiles::up_to_date(const fs::path& path, const std::string& text) const {
  if (!options_.dtype && !options_.dequantize) return text;
  try {
    return updated_config(text, options_.dtype, options_.dequantize);
  } catch (const Error& error) {
    warnings_.push_back(
        concat(printable(path.native()), ": ", error.what(), ", so it was not brought up to date"));
    return text;
  }
}

std::vector<fs::path> ModelFiles::commit() {
  std::vector<fs::path> paths;
  for (AtomicSave& copy : copies_) {
    copy.commit({}, 0);
    paths.push_back(copy.path());
  }
  return paths;
}

}  // namespace ferry::detail
