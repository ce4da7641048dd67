#pragma once

#include <vector>

#include "support/checkpoint_files.hpp"

namespace ferry::testing {

/// Writes small checkpoints of arbitrary bytes, so that their scales take every kind of value.
/// Together they cover each GGUF type that needs no table, fp8 with ragged blocks, MXFP4 and AWQ.
/// Their weights have at least 3 rows and 70 columns.
std::vector<Checkpoint> write_quantised_models(const TempFolder& folder);

}  // namespace ferry::testing
