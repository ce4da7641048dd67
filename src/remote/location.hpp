#pragma once

#include <filesystem>
#include <memory>

#include <ferry/checkpoint.hpp>

#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// The file system and the path that a URL resolves to.
struct Location {
  /// `url` must satisfy `is_url`. This may make a request. Throws `Io`, `InvalidArgument` or,
  /// without libcurl, `Unsupported`.
  static Location resolve(const std::filesystem::path& url, const OpenOptions& options);

  std::shared_ptr<RemoteFileSystem> files;  ///< Null if the files are in the local cache.
  std::filesystem::path path;
  std::string revision;  ///< The options' revision, or empty if it has been applied already.
};

/// Whether `path` starts with a URL scheme, supported or not, such as "gs://".
bool has_scheme(const std::filesystem::path& path);

/// Throws `Unsupported`, for a URL that has a scheme but does not satisfy `is_url`.
[[noreturn]] void refuse_scheme(const std::filesystem::path& url);

}  // namespace ferry::detail
