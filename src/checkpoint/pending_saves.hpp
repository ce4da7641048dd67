#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "runtime/operation.hpp"

/// The list of this process's background saves. Each is represented by its last operation.
namespace ferry::detail {

/// Returns the unfinished saves to `target`, which must be a canonical path.
std::vector<std::shared_ptr<Operation>> pending_saves_to(const std::filesystem::path& target);

/// Adds a save that has been submitted. A normal exit of the process waits for it.
void add_pending_save(std::filesystem::path target, std::shared_ptr<Operation> end);

}  // namespace ferry::detail
