#pragma once

#include <filesystem>
#include <memory>

#include <ferry/checkpoint.hpp>

#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// Where a URL leads.
struct Location {
  /// `url` passes `is_url`. This may ask the server, and throws `Io`, `InvalidArgument` or, without
  /// libcurl, `Unsupported`.
  static Location resolve(const std::filesystem::path& url, const OpenOptions& options);

  std::shared_ptr<RemoteFileSystem> files;  ///< Null if it is on this machine after all.
  std::filesystem::path path;
  std::string revision;  ///< That of the options, unless it has been applied.
};

/// Whether it starts as a URL of any scheme does, such as "gs://".
bool has_scheme(const std::filesystem::path& path);

/// Throws `Unsupported` for one that has a scheme but does not pass `is_url`.
[[noreturn]] void refuse_scheme(const std::filesystem::path& url);

}  // namespace ferry::detail
