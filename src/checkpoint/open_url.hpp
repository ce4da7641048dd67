#pragma once

#include "checkpoint/catalog.hpp"

namespace ferry::detail {

/// Like `Catalog::open`, for a location that satisfies `is_url`.
std::shared_ptr<Catalog> open_url(const std::filesystem::path& url, OpenOptions options);

}  // namespace ferry::detail
