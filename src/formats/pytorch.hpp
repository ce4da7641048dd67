#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "formats/header.hpp"
#include "formats/zip.hpp"

/// Readers for the files that `torch.save` writes. Both throw `BadFormat`.
namespace ferry::detail {

/// Empty if the archive is not PyTorch's.
std::optional<Header> read_pytorch_zip_header(const File& archive,
                                              std::span<const ZipMember> members);

/// The format before PyTorch 1.6: several pickles, followed by the storages.
bool is_legacy_pytorch(std::string_view start) noexcept;
Header read_legacy_pytorch_header(const File& file);

}  // namespace ferry::detail
