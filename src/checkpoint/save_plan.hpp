#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <ferry/save.hpp>

#include "formats/index.hpp"

namespace ferry::detail {

/// Which file each tensor of a save goes into, and at what offset. The plan does not depend on the
/// order in which the tensors were given.
struct SavePlan {
  struct Placement {
    std::size_t tensor;    ///< An index into the tensors that were given.
    std::uint64_t offset;  ///< From the start of the file.
  };

  struct Shard {
    std::string header;
    std::uint64_t file_size;
    std::vector<Placement> placements;
  };

  /// Throws if the tensors or the options cannot be saved.
  SavePlan(const NamedViews& tensors, const SaveOptions& options);
  /// Plans for tensors that are not in memory. Only their names, dtypes and shapes are used.
  SavePlan(const std::vector<TensorInfo>& tensors, const SaveOptions& options);

  std::vector<Shard> shards;
  Index index;  ///< Its shard names are left for `AtomicSave::commit` to fill in.
  std::size_t total_size = 0;
};

}  // namespace ferry::detail
