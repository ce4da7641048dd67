#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/source.hpp>

#include "remote/http_client.hpp"

namespace ferry::detail {

/// The files at and beside one location on a server. Their names are URLs with no secrets and no
/// percent-encoding. Every answer is cached, so an instance serves to open one checkpoint only.
class RemoteFileSystem : public FileSystem {
 public:
  std::shared_ptr<Source> open(std::string_view name, const StopToken& stop) final;
  std::vector<std::string> list(std::string_view folder, const StopToken& stop) final;

  /// The name of the location itself.
  [[nodiscard]] virtual std::string root() const = 0;
  [[nodiscard]] std::string location_of(std::string_view name) const override {
    return std::string(name);
  }
  [[nodiscard]] const std::shared_ptr<HttpClient>& client() const noexcept { return client_; }

 protected:
  RemoteFileSystem(Service service, HttpSettings settings);

  /// Returns `name` without `prefix`. Throws `InvalidArgument` if it does not start with `prefix`.
  static std::string_view path_within(std::string_view prefix, std::string_view name);

 private:
  virtual std::shared_ptr<Source> open_file(std::string_view name, const StopToken& stop) = 0;
  /// `folder` ends with "/".
  virtual std::vector<std::string> list_folder(std::string_view folder, const StopToken& stop) = 0;

  template <class Value>
  using ByName = std::map<std::string, Value, std::less<>>;

  template <class Value, class Find>
  Value cached(ByName<Value>& known, std::string_view name, Find find);

  const std::shared_ptr<HttpClient> client_;
  std::mutex mutex_;  // Guards the two maps. It is not held during a request.
  ByName<std::shared_ptr<Source>> files_;
  ByName<std::vector<std::string>> folders_;
};

}  // namespace ferry::detail
