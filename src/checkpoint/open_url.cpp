#include "checkpoint/open_url.hpp"

#include "checkpoint/locate.hpp"
#include "remote/location.hpp"

namespace ferry::detail {

std::shared_ptr<Catalog> open_url(const std::filesystem::path& url, OpenOptions options) {
  const Location location = Location::resolve(url, options);
  options.file_system = location.files;
  options.revision = location.revision;
  if (!location.files) return Catalog::open(location.path, options);

  // The file system caches its answers, so this check costs no extra request.
  const FileStore store(options.file_system, options.stop);
  if (!store.has_file(options.only_safetensors
                          ? location.path
                          : locate_checkpoint(store, location.path, options))) {
    fail_as_missing(location.path, "HTTP 404: the server has no such file, and no checkpoint in a ",
                    "folder of that name");
  }
  std::shared_ptr<Catalog> catalog = Catalog::open(location.path, options);
  catalog->client = location.files->client();
  return catalog;
}

}  // namespace ferry::detail
