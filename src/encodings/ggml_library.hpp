#pragma once

#include "encodings/decoders.hpp"
#include "encodings/gguf_types.hpp"

namespace ferry::encodings {

/// Returns the decoder for a quantised GGUF type. The IQ1, IQ2 and IQ3 types need ggml's large
/// tables, so their decoders are loaded from an installed libggml-base. Throws `Unsupported` if
/// that is missing.
BlockDecoder block_decoder(const detail::GgufType& type);

}  // namespace ferry::encodings
