#pragma once

#include <memory>

#include <ferry/source.hpp>

#include "formats/zip.hpp"

namespace ferry::detail {

/// Returns a source for the inflated bytes of a zip member, which can be read at any offset. A read
/// that reaches the end checks the CRC. The archive must outlive the source.
std::shared_ptr<Source> make_inflated_source(const File& archive, const ZipMember& member);

}  // namespace ferry::detail
