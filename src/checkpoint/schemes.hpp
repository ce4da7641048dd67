#pragma once

#include <string_view>

#include "checkpoint/encoding_builder.hpp"
#include "formats/quantisation_config.hpp"

namespace ferry::detail {

/// A way to store a quantised tensor, as the name and dtype of its codes announce it.
struct Scheme {
  /// What the codes' name ends in, and what the decoded tensor's does instead.
  std::string_view codes_ending;
  std::string_view decoded_ending;
  /// Whether those codes are this scheme's.
  bool (*claims)(const EncodingBuilder& builder);
  /// Finds the other parts. Throws `BadFormat` or `Unsupported` unless they and the config leave
  /// just one way to decode it.
  void (*build)(EncodingBuilder& builder, const QuantisationConfig& config);
};

/// The first that claims a tensor has it.
std::span<const Scheme> schemes() noexcept;

/// Whether a tensor's dtype is one that codes are stored in.
bool may_hold_codes(const TensorInfo& tensor) noexcept;

}  // namespace ferry::detail
