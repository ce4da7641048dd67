#pragma once

#include <memory>

#include <ferry/source.hpp>

#include "formats/zip.hpp"

namespace ferry::detail {

/// The bytes of a deflated member, by any ranges. A read that reaches its end checks its CRC. The
/// archive must outlive it.
std::shared_ptr<Source> make_inflated_source(const File& archive, const ZipMember& member);

}  // namespace ferry::detail
