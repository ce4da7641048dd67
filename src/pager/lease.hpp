#pragma once

#include <memory>
#include <vector>

#include <ferry/pager.hpp>

#include "pager/residency.hpp"

namespace ferry::detail {

/// Returns a lease for each of the request's keys. Returns none if a fetch is needed and the
/// request does not allow one.
std::vector<Lease> acquire(const std::shared_ptr<Residency>& residency,
                           const LeaseRequest& request);

}  // namespace ferry::detail
