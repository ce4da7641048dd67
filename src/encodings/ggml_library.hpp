#pragma once

#include "encodings/decoders.hpp"
#include "encodings/gguf_types.hpp"

namespace ferry::encodings {

/// The decoder for a quantised GGUF type. The IQ1, IQ2 and IQ3 types are looked up in ggml's large
/// tables, so theirs come from an installed libggml-base. Throws `Unsupported` if there is none.
BlockDecoder block_decoder(const detail::GgufType& type);

}  // namespace ferry::encodings
