#pragma once

#include "remote/remote_file_system.hpp"

namespace ferry::detail {

/// For "BUCKET/KEY", in which every character stands for itself.
std::shared_ptr<RemoteFileSystem> make_s3_file_system(std::string_view bucket_and_key);

}  // namespace ferry::detail
