#pragma once

#include <string_view>

#include "checkpoint/encoding_builder.hpp"
#include "formats/quantisation_config.hpp"

namespace ferry::detail {

/// One way to store a quantised tensor. It is recognised by the name and dtype of the codes.
struct Scheme {
  /// The decoded tensor's name is that of the codes, with `codes_ending` replaced by
  /// `decoded_ending`.
  std::string_view codes_ending;
  std::string_view decoded_ending;
  /// Whether the builder's codes belong to this scheme.
  bool (*matches)(const EncodingBuilder& builder);
  /// Finds the other parts, and fills in the encoding. Throws `BadFormat` or `Unsupported` unless
  /// the parts and the config allow exactly one way to decode the tensor.
  void (*build)(EncodingBuilder& builder, const QuantisationConfig& config);
};

/// All the schemes, in the order in which they are tried. The first that matches a tensor is used.
std::span<const Scheme> schemes() noexcept;

/// Whether a tensor's dtype and rank are such that it could hold quantised codes.
bool may_hold_codes(const TensorInfo& tensor) noexcept;

}  // namespace ferry::detail
