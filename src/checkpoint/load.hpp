#pragma once

#include <memory>

#include <ferry/checkpoint.hpp>

#include "checkpoint/catalog.hpp"

namespace ferry::detail {

/// Implements `Checkpoint::load`.
Checkpoint::Arrays load_arrays(const std::shared_ptr<const Catalog>& catalog, const Stream& stream,
                               const LoadOptions& options);

/// Implements `Checkpoint::load_into` and `load_parts`. The caller has checked the options.
Event load_views(const std::shared_ptr<const Catalog>& catalog,
                 const std::vector<TensorPart>& parts, const Stream& stream,
                 const LoadOptions& options);

}  // namespace ferry::detail
