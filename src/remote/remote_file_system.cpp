#include "remote/remote_file_system.hpp"

#include <utility>

namespace ferry::detail {

RemoteFileSystem::RemoteFileSystem(Service service, HttpSettings settings)
    : client_(std::make_shared<HttpClient>(std::move(service), std::move(settings))) {}

std::string_view RemoteFileSystem::path_within(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) fail(ErrorCode::InvalidArgument, "not within ", quote(prefix));
  return name.substr(prefix.size());
}

template <class Value, class Find>
Value RemoteFileSystem::cached(ByName<Value>& known, std::string_view name, Find find) {
  std::unique_lock lock(mutex_);
  if (const auto found = known.find(name); found != known.end()) return found->second;
  lock.unlock();
  Value value = find();
  lock.lock();
  return known.emplace(name, std::move(value)).first->second;
}

std::shared_ptr<Source> RemoteFileSystem::open(std::string_view name, const StopToken& stop) {
  if (name.ends_with('/')) return nullptr;
  return cached(files_, name, [&] { return open_file(name, stop); });
}

std::vector<std::string> RemoteFileSystem::list(std::string_view folder, const StopToken& stop) {
  const std::string name = concat(folder, folder.ends_with('/') ? "" : "/");
  return cached(folders_, name, [&] { return list_folder(name, stop); });
}

}  // namespace ferry::detail
