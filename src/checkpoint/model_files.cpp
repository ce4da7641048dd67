#include "checkpoint/model_files.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include <unistd.h>

#include "base/checked.hpp"
#include "formats/model_config.hpp"
#include "formats/quantisation_config.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t largest_model_file = 64 * MiB;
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

/// Whether it is a file of weights in any format, or an index of such files.
bool holds_weights(const fs::path& name) {
  constexpr std::array endings{".safetensors", ".gguf", ".bin",       ".pt",    ".pth",
                               ".ckpt",        ".npz",  ".npy",       ".h5",    ".ot",
                               ".msgpack",     ".onnx", ".onnx_data", ".tflite"};
  const std::string& text = name.native();
  return std::ranges::any_of(endings, [&](const char* ending) {
    return text.ends_with(ending) ||
           (text.ends_with(".json") && text.find(".index.") != std::string::npos &&
            text.find(concat(ending, '.')) != std::string::npos);
  });
}

/// Whether it is named as a whole model is, in any library's format.
bool is_named_as_model(std::string_view name) noexcept {
  constexpr std::array stems{"model",       "pytorch_model", "diffusion_pytorch_model",
                             "tf_model",    "flax_model",    "rust_model",
                             "consolidated"};
  return std::ranges::any_of(stems, [&](const char* stem) { return name.starts_with(stem); });
}

}  // namespace

NewFolder::NewFolder(fs::path path) {
  if (std::error_code unreadable; !fs::exists(path, unreadable)) path_ = std::move(path);
}

NewFolder::~NewFolder() {
  if (!path_.empty()) ::rmdir(path_.c_str());
}

ModelFiles::ModelFiles(const Catalog& source, fs::path destination, const ConvertOptions& options,
                       std::vector<std::string>& warnings)
    : store_(source.file_system, options.stop),
      source_((source.file_system ? source.path : source.local_path).parent_path()),
      destination_(std::move(destination)),
      options_(options),
      warnings_(warnings) {
  if (std::error_code absent; store_.is_local() && fs::equivalent(source_, destination_, absent)) {
    const std::unique_ptr<File> config = store_.try_open(source_ / "config.json");
    if (config && config->size() <= largest_model_file &&
        up_to_date(*config) != config->read_text(0, config->size())) {
      warnings_.push_back(concat(printable(config->path().native()),
                                 ": it still describes the source, and not the new weights"));
    }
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

/// Lists the files to copy, with those in subfolders last. A subfolder that has weights is another
/// model, and is left out.
std::vector<fs::path> ModelFiles::find_files(const Catalog& source) {
  const std::vector<std::string> names = store_.list(source_);
  if (!store_.is_local() && std::ranges::all_of(names, holds_weights)) {
    return {usual_model_files.begin(), usual_model_files.end()};
  }
  std::vector<fs::path> files;
  std::vector<fs::path> in_subfolders;
  for (const std::string& name : names) {
    if (options_.dequantize && is_quantisers_file(name)) continue;
    if (holds_weights(name)) {
      const auto is_this = [&](const fs::path& path) { return path.filename() == name; };
      if (!is_named_as_model(name) && !is_this(source.path) &&
          std::ranges::none_of(source.paths, is_this)) {
        left_out_.push_back(name);
      }
      continue;
    }
    if (store_.has_file(source_ / name)) {
      files.emplace_back(name);
      continue;
    }
    if (!store_.has_folder(source_ / name)) continue;
    const std::vector<std::string> within = store_.list(source_ / name);
    if (std::ranges::any_of(within, holds_weights)) {
      left_out_.push_back(name + '/');
    } else {
      for (const std::string& inner : within) in_subfolders.push_back(fs::path(name) / inner);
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
    std::error_code error;
    fs::create_directories(to.parent_path(), error);
    if (error) fail_to("make the folder", to.parent_path(), error.value());
  }
  const std::string contents =
      name == "config.json" ? up_to_date(*file) : file->read_text(0, file->size());
  AtomicSave& copy = copies_.emplace_back(
      to, 1, false, SaveOptions{.stop = options_.stop, .only_this_file = true});
  copy.next_file(contents.size()).write(0, std::as_bytes(std::span(contents)));
  copy.finish_file();
}

std::string ModelFiles::up_to_date(const File& config) const {
  std::string text = config.read_text(0, config.size());
  if (!options_.dtype && !options_.dequantize) return text;
  try {
    return updated_config(text, options_.dtype, options_.dequantize);
  } catch (const Error& error) {
    warnings_.push_back(concat(printable(config.path().native()), ": ", error.what(),
                               ", so it was not brought up to date"));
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
