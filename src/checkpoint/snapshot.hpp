#pragma once

#include <memory>
#include <optional>

#include <ferry/named_views.hpp>

#include "runtime/operation.hpp"

namespace ferry::detail {

/// Dense copies of tensors in pooled host memory, which is pinned for those of a GPU.
class Snapshot {
 public:
  /// Allocates the copies of typed views. Empty if there is no room for them all.
  static std::optional<Snapshot> try_allocate(const NamedViews& tensors);

  [[nodiscard]] const NamedViews& copies() const noexcept { return copies_; }

  /// Starts to fill the copies once `earlier` is complete. The result completes when they are full.
  [[nodiscard]] std::shared_ptr<Operation> capture(const NamedViews& tensors,
                                                   const std::shared_ptr<Operation>& earlier) const;

 private:
  NamedViews copies_;
};

}  // namespace ferry::detail
