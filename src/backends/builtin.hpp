#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <ferry/backend.hpp>

namespace ferry::detail {

struct NamedDriver {
  std::string_view name;
  std::unique_ptr<backend::Driver> driver;
};

/// Returns the CPU's driver, and then the accelerators' in order of preference. No driver has
/// loaded a library yet.
std::vector<NamedDriver> builtin_drivers();

/// Makes a driver with no devices, for a back end that this build lacks. Its devices can still be
/// named, and using one throws `NoDevice` with `reason`.
std::unique_ptr<backend::Driver> make_missing_driver(const char* reason);

}  // namespace ferry::detail
