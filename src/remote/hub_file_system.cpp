#include "remote/hub_file_system.hpp"

#include <set>
#include <utility>

#include "base/environment.hpp"
#include "formats/json_reader.hpp"
#include "io/file_store.hpp"
#include "remote/http_settings.hpp"
#include "remote/http_source.hpp"
#include "remote/hub_cache.hpp"

namespace ferry::detail {
namespace {

constexpr std::size_t largest_model_description = 32 * MiB;
constexpr const char* model_description = "the Hub's description of the model";

/// Takes the commit and its files from {"sha": ..., "siblings": [{"rfilename": ...}, ...], ...}.
class ModelDescriptionReader final : public JsonReader {
 public:
  ModelDescriptionReader() noexcept : JsonReader(model_description) {}

  bool start_object(std::size_t /*size*/) override { return descend(); }
  bool start_array(std::size_t /*size*/) override { return descend(); }
  bool key(std::string& name) override {
    (depth() == 1 ? outer_key_ : inner_key_) = std::move(name);
    return true;
  }
  bool string(std::string& value) override {
    if (depth() == 1 && outer_key_ == "sha") {
      commit = std::move(value);
    } else if (depth() == 3 && outer_key_ == "siblings" && inner_key_ == "rfilename") {
      files.insert(std::move(value));
    }
    return true;
  }

  std::string commit;
  std::set<std::string, std::less<>> files;

 private:
  [[nodiscard]] bool skip(const std::string& /*found*/) const override { return true; }

  std::string outer_key_;
  std::string inner_key_;
};

std::string explain_hub(const Reply& reply, bool has_token) {
  const std::string_view code = reply.header("x-error-code");
  const char* const remedy = has_token ? "use a token of an account that may read it"
                                       : "set HF_TOKEN or run `hf auth login`";
  if (code == "GatedRepo") {
    return concat("the model is gated; accept its terms on its page of the Hub, and ", remedy);
  }
  if (code == "RevisionNotFound") return "the model has no such revision";
  if (code == "RepoNotFound" || (reply.status == 401 && !has_token)) {
    return concat("there is no such model, or it is private; check its name, or ", remedy);
  }
  if (reply.status == 401) {
    return "the Hub does not accept the token; renew HF_TOKEN or run `hf auth login`";
  }
  return code.empty() || code == "EntryNotFound" ? "" : "the Hub refuses with " + quote(code);
}

Service hub_service(const Url& endpoint) {
  Credentials credentials{endpoint.origin};
  const std::optional<std::string> token = hub_token();
  if (token) {
    credentials.headers.push_back("Authorization: Bearer " + header_value(*token, "the token"));
  }
  return {
      std::move(credentials),
      [has_token = token.has_value()](const Reply& reply) { return explain_hub(reply, has_token); },
      /*replies_are_atomic=*/true};
}

class HubFileSystem final : public RemoteFileSystem {
 public:
  HubFileSystem(const Url& endpoint, const HubLocation& location, const StopToken& stop)
      : RemoteFileSystem(hub_service(endpoint), HttpSettings::from_environment()) {
    const std::string model = concat(location.owner, '/', location.name);
    Request request{.url = endpoint.with_suffix(concat("/api/models/", model, "/revision/")),
                    .name = concat("hf://", model, '@', location.revision),
                    .largest_body = largest_model_description};
    request.url.path += url_escape(location.revision);
    ModelDescriptionReader description;
    description.parse(client()->get_text(request, model_description, stop));
    const std::string& commit = description.commit;
    if (!is_commit(commit) || (is_commit(location.revision) && commit != location.revision)) {
      fail(ErrorCode::Io, model_description, " names the commit ", quote(commit),
           "; check HF_ENDPOINT");
    }

    url_ = endpoint.with_suffix(concat('/', model, "/resolve/", commit, '/'));
    snapshot_ = cached_snapshot(location, commit).native() + '/';
    name_prefix_ = concat("hf://", model, '@', commit, '/');
    root_ = name_prefix_ + location.path;
    paths_ = std::move(description.files);
  }

  [[nodiscard]] std::string root() const override { return root_; }

 private:
  std::shared_ptr<Source> open_file(std::string_view name, const StopToken& stop) override {
    const std::string_view path = path_within(name_prefix_, name);
    // The Hub's list of a very large model's files is incomplete, so the file that the user named
    // is requested even if it is not listed.
    if (!paths_.contains(path) && (name != root_ || !list(name, stop).empty())) return nullptr;
    if (const std::string cached = concat(snapshot_, path); FileStore().has_file(cached)) {
      return std::make_shared<LocalSource>(cached);
    }
    return open_http_source(client(), url_.with_suffix(path), name, stop);
  }

  std::vector<std::string> list_folder(std::string_view folder,
                                       const StopToken& /*stop*/) override {
    const std::string_view prefix = path_within(name_prefix_, folder);
    std::set<std::string_view> names;
    for (auto path = paths_.lower_bound(prefix); path != paths_.end() && path->starts_with(prefix);
         ++path) {
      names.insert(split_at(std::string_view(*path).substr(prefix.size()), '/').first);
    }
    return {names.begin(), names.end()};
  }

  // The prefix of the commit's files: as a URL, as a path in the cache, and as an hf:// name.
  Url url_;
  std::string snapshot_;
  std::string name_prefix_;
  std::string root_;
  std::set<std::string, std::less<>> paths_;
};

}  // namespace

std::shared_ptr<RemoteFileSystem> make_hub_file_system(const HubLocation& location,
                                                       const StopToken& stop) {
  const Url endpoint = Url::parse_endpoint(
      environment_variable({"HF_ENDPOINT"}).value_or("https://huggingface.co"), "HF_ENDPOINT");
  return std::make_shared<HubFileSystem>(endpoint, location, stop);
}

}  // namespace ferry::detail
