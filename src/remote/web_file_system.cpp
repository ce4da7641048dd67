#include "remote/web_file_system.hpp"

#include <cerrno>

#include "remote/http_source.hpp"

namespace ferry::detail {
namespace {

Service web_service(const Url& url) {
  return {{.origin = url.origin,
           .user = url_unescape(url.user),
           .password = url_unescape(url.password)}};
}

class WebFileSystem final : public RemoteFileSystem {
 public:
  WebFileSystem(const Url& url, const std::string& variant)
      : RemoteFileSystem(web_service(url), HttpSettings::from_environment()),
        given_(url),
        folder_(url),
        variant_(variant.empty() ? variant : concat('.', variant)) {
    folder_.path.erase(folder_.path.rfind('/') + 1);
    while (folder_.path.ends_with("//")) folder_.path.pop_back();  // As `parent_path` does.
  }

  [[nodiscard]] std::string root() const override { return name_of(given_); }

  [[nodiscard]] std::string location_of(std::string_view name) const override {
    std::string location = url_of(name).text();
    if (given_.user.empty() && given_.password.empty()) return location;
    return location.insert(location.find("//") + 2, concat(given_.user, ':', given_.password, '@'));
  }

 private:
  static std::string name_of(const Url& url) { return url.origin + url_unescape(url.path); }

  /// The user's own URL is sent exactly as it was typed, since a signature may cover its spelling.
  [[nodiscard]] Url url_of(std::string_view name) const {
    const Url& base = name == root() ? given_ : folder_;
    return base.with_suffix(path_within(name_of(base), name));
  }

  std::shared_ptr<Source> open_file(std::string_view name, const StopToken& stop) override {
    try {
      return open_http_source(client(), url_of(name), name, stop);
    } catch (const Error& error) {
      // A store that forbids listing denies access to anything that is not a file, such as a
      // folder.
      if (error.error_number() != EACCES || name != root() || list(name, stop).empty()) throw;
      return nullptr;
    }
  }

  std::vector<std::string> list_folder(std::string_view folder, const StopToken& stop) override {
    if (folder != root() && folder != root() + '/') return {};
    Failure denial;
    for (const std::string& name : {concat("model.safetensors.index", variant_, ".json"),
                                    concat("model", variant_, ".safetensors")}) {
      try {
        if (open(concat(folder, name), stop)) return {name};
      } catch (const Error& error) {
        if (error.error_number() != EACCES) throw;
        denial = current_failure();
      }
    }
    throw_if(denial);
    return {};
  }

  const Url given_;
  Url folder_;  // The folder that contains `given_`, or `given_` if that ends in "/".
  const std::string variant_;  // With its dot, as in ".fp16", or empty.
};

}  // namespace

std::shared_ptr<RemoteFileSystem> make_web_file_system(const Url& url, const std::string& variant) {
  return std::make_shared<WebFileSystem>(url, variant);
}

}  // namespace ferry::detail
