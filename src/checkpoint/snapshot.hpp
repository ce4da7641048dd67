#pragma once

#include <memory>
#include <optional>

#include <ferry/named_views.hpp>

#include "runtime/operation.hpp"

namespace ferry::detail {

/// Contiguous copies of tensors in pooled host memory. Copies of a GPU's tensors are pinned.
class Snapshot {
 public:
  /// Allocates a copy for each of the typed views. Empty if there is not enough memory for them
  /// all.
  static std::optional<Snapshot> try_allocate(const NamedViews& tensors);

  [[nodiscard]] const NamedViews& copies() const noexcept { return copies_; }

  /// Starts to fill the copies once `earlier` is complete. Returns an operation that completes when
  /// they are all filled.
  [[nodiscard]] std::shared_ptr<Operation> capture(const NamedViews& tensors,
                                                   const std::shared_ptr<Operation>& earlier) const;

 private:
  NamedViews copies_;
};

}  // namespace ferry::detail
