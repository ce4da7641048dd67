#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::sim {

/// What a PTX module declares. Its instructions are never read.
struct Ptx {
  int version = 0;                                          // 70 for 7.0.
  int target = 0;                                           // 80 for sm_80.
  std::map<std::string, std::vector<std::size_t>> entries;  // The sizes of each entry's parameters.
};

/// Parses a module. Refuses with `INVALID_PTX` if the text is malformed.
Ptx parse_ptx(std::string_view source);

/// The newest PTX version that a driver compiles.
int newest_ptx_version(int driver_version);

}  // namespace ferry::sim
