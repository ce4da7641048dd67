#pragma once

#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// Returns the file system for "BUCKET/KEY". The text is taken literally, with no percent-decoding.
std::shared_ptr<RemoteFileSystem> make_s3_file_system(std::string_view bucket_and_key);

}  // namespace ferry::detail
