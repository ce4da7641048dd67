#include "io/file_store.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <dirent.h>

namespace ferry::detail {
namespace {

std::vector<std::string> list_local_folder(const std::filesystem::path& folder) {
  // GCC 12's directory_iterator ends the process if it runs out of memory.
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(folder.c_str()), ::closedir);
  if (!entries) fail_to("list", folder);
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* entry = ::readdir(entries.get());
    if (entry == nullptr) break;
    names.emplace_back(entry->d_name);
  }
  if (errno != 0) fail_to("list", folder);
  return names;
}

}  // namespace

std::shared_ptr<Source> FileStore::open_source(const std::filesystem::path& path) const {
  if (!is_local()) {
    return call_storage(path, [&] { return file_system_->open(path.native(), stop_); });
  }
  std::error_code error;
  const bool is_absent =
      std::filesystem::symlink_status(path, error).type() == std::filesystem::file_type::not_found;
  return is_absent ? nullptr : std::make_shared<LocalSource>(path);
}

std::unique_ptr<File> FileStore::try_open(const std::filesystem::path& path) const {
  std::shared_ptr<Source> source = open_source(path);
  return source ? std::make_unique<File>(path, std::move(source), stop_) : nullptr;
}

std::unique_ptr<File> FileStore::open(const std::filesystem::path& path) const {
  if (is_local()) return std::make_unique<File>(path, std::make_shared<LocalSource>(path), stop_);
  if (std::unique_ptr<File> file = try_open(path)) return file;
  fail_as_missing(path, "the file system has no such file");
}

bool FileStore::has_file(const std::filesystem::path& path) const {
  std::error_code unreadable;
  return is_local() ? std::filesystem::exists(path, unreadable) && !has_folder(path)
                    : open_source(path) != nullptr;
}

bool FileStore::has_folder(const std::filesystem::path& path) const {
  std::error_code unreadable;
  return is_local() ? std::filesystem::is_directory(path, unreadable) : !list(path).empty();
}

std::vector<std::string> FileStore::list(const std::filesystem::path& folder) const {
  std::vector<std::string> names =
      is_local() ? list_local_folder(folder)
                 : call_storage(folder, [&] { return file_system_->list(folder.native(), stop_); });
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  std::ranges::sort(names);
  return names;
}

}  // namespace ferry::detail
