#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.hpp"
#include "formats/extent.hpp"
#include "formats/pickle.hpp"

/// What the pickle in a PyTorch file means.
namespace ferry::detail {

/// Whether a state dict may name this global.
bool is_state_dict_global(std::string_view name) noexcept;

/// What a persistent id says of a storage.
struct StorageId {
  std::string_view key;
  DType dtype;  ///< `U8` if it is untyped.
  std::uint64_t nbytes;

  /// Throws `BadFormat`.
  explicit StorageId(const Pickled& id);
};

/// The bytes of a storage, as little-endian elements of `dtype`.
using FindStorage = FunctionRef<Extent(const StorageId& id, DType dtype)>;

/// The tensors at any depth of dicts and lists, named by their keys and indices joined with dots,
/// or "tensor" if there is nothing else. The numbers and strings in its dicts become metadata.
/// Throws an error that names the tensor but not the file.
Header flatten_state_dict(const Pickled& root, FindStorage find_storage);

}  // namespace ferry::detail
