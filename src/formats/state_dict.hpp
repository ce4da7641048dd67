#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.hpp"
#include "formats/extent.hpp"
#include "formats/pickle.hpp"

/// Interprets the pickle in a PyTorch file as a state dict.
namespace ferry::detail {

/// Whether a state dict may name this global.
bool is_state_dict_global(std::string_view name) noexcept;

/// The description of a storage in a pickle's persistent id.
struct StorageId {
  std::string_view key;
  DType dtype;  ///< `U8` if it is untyped.
  std::uint64_t nbytes;

  /// Throws `BadFormat`.
  explicit StorageId(const Pickled& id);
};

/// The bytes of a storage, as little-endian elements of `dtype`.
using FindStorage = FunctionRef<Extent(const StorageId& id, DType dtype)>;

/// Collects the tensors at any depth of dicts and lists. Each is named by its keys and indices,
/// joined with dots, and a lone tensor is named "tensor". Numbers and strings in dicts become
/// metadata. Errors name the tensor but not the file.
Header flatten_state_dict(const Pickled& root, FindStorage find_storage);

}  // namespace ferry::detail
