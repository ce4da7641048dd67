#pragma once

#include "checkpoint/catalog.hpp"

namespace ferry::detail {

/// As `Catalog::open`, for what passes `is_url`.
std::shared_ptr<Catalog> open_url(const std::filesystem::path& url, OpenOptions options);

}  // namespace ferry::detail
