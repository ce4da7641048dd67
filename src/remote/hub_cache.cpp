#include "remote/hub_cache.hpp"

#include <cerrno>

#include "base/environment.hpp"
#include "io/file_store.hpp"

namespace ferry::detail {
namespace {

std::string user_home() { return environment_variable({"HOME"}).value_or(""); }

/// The path in the first of `variables` that is set, or `otherwise`. A leading "~/" means the home
/// folder, as it does to Hugging Face's tools.
std::filesystem::path path_from(std::initializer_list<const char*> variables,
                                const std::filesystem::path& otherwise) {
  const std::optional<std::string> path = environment_variable(variables);
  if (!path) return otherwise;
  return path->starts_with("~/") ? user_home() + path->substr(1) : *path;
}

std::filesystem::path hub_home() {
  return path_from({"HF_HOME"},
                   path_from({"XDG_CACHE_HOME"}, user_home() + "/.cache") / "huggingface");
}

std::filesystem::path cached_model(const HubLocation& model) {
  return path_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub") /
         concat("models--", model.owner, "--", model.name);
}

/// The text of a short file. Empty if it is absent or blank.
std::optional<std::string> read_trimmed_text(const std::filesystem::path& path) {
  const FileStore store;
  if (!store.has_file(path)) return std::nullopt;
  std::string text(trimmed(store.open(path)->start()));
  return text.empty() ? std::nullopt : std::optional(std::move(text));
}

}  // namespace

bool hub_is_offline() {
  const std::string value = trimmed_lower_case(
      environment_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::optional<std::string> hub_token() {
  if (auto token = environment_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return token;
  return read_trimmed_text(path_from({"HF_TOKEN_PATH"}, hub_home() / "token"));
}

std::filesystem::path cached_snapshot(const HubLocation& model, const std::string& commit) {
  return cached_model(model) / "snapshots" / commit;
}

std::filesystem::path find_in_hub_cache(const HubLocation& location) {
  const std::filesystem::path model = cached_model(location);
  const std::string commit =
      read_trimmed_text(model / "refs" / location.revision).value_or(location.revision);
  if (!is_commit(commit) || !FileStore().has_folder(cached_snapshot(location, commit))) {
    throw Error(ErrorCode::Io,
                concat("HF_HUB_OFFLINE is set, and ", quote(model.native()), " has no revision ",
                       quote(location.revision), "; unset it, or run `hf download` first"),
                ENOENT);
  }
  return cached_snapshot(location, commit) / location.path;
}

}  // namespace ferry::detail
