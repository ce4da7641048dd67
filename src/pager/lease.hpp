#pragma once

#include <memory>
#include <vector>

#include <ferry/pager.hpp>

#include "pager/residency.hpp"

namespace ferry::detail {

/// A lease for each of the request's keys, or none if it may not fetch and would have to.
std::vector<Lease> acquire(const std::shared_ptr<Residency>& residency,
                           const LeaseRequest& request);

}  // namespace ferry::detail
