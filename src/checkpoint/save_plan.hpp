#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <ferry/save.hpp>

#include "formats/index.hpp"

namespace ferry::detail {

/// Which file each tensor of a save goes into, and where. It depends on the tensors' names, and not
/// on the order in which they were given.
struct SavePlan {
  struct Placement {
    std::size_t tensor;    ///< Its place among those given.
    std::uint64_t offset;  ///< From the start of the file.
  };

  struct Shard {
    std::string header;
    std::uint64_t file_size;
    std::vector<Placement> placements;
  };

  /// Throws if the tensors or the options cannot be saved.
  SavePlan(const NamedViews& tensors, const SaveOptions& options);
  /// The same for tensors that are not in memory. Only their names, dtypes and shapes count.
  SavePlan(const std::vector<TensorInfo>& tensors, const SaveOptions& options);

  std::vector<Shard> shards;
  Index index;  ///< Without the names of the shards.
  std::size_t total_size = 0;
};

}  // namespace ferry::detail
