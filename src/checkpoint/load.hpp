#pragma once

#include <memory>

#include <ferry/checkpoint.hpp>

#include "checkpoint/catalog.hpp"

namespace ferry::detail {

/// `Checkpoint::load`.
Checkpoint::Arrays load_arrays(const std::shared_ptr<const Catalog>& catalog, const Stream& stream,
                               const LoadOptions& options);

/// `Checkpoint::load_into`, with options that have been checked.
Event load_views(const std::shared_ptr<const Catalog>& catalog,
                 const std::vector<TensorPart>& parts, const Stream& stream,
                 const LoadOptions& options);

}  // namespace ferry::detail
