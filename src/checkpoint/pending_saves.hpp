#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "runtime/operation.hpp"

/// The process's saves in the background, each by the operation that ends it.
namespace ferry::detail {

/// Those to `target` that have not ended. It is a canonical path.
std::vector<std::shared_ptr<Operation>> pending_saves_to(const std::filesystem::path& target);

/// Lists one that has been submitted. A normal exit waits for it.
void add_pending_save(std::filesystem::path target, std::shared_ptr<Operation> end);

}  // namespace ferry::detail
