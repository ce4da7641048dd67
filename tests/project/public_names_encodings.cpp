#include <cstdint>
#include <string>
#include <variant>

#include <ferry/backend.hpp>

#include "public_names.hpp"

namespace public_names {
namespace {

using ferry::backend::QuantizedRows;

// They are only compiled: tests/conformance runs these calls on every back end.

[[maybe_unused]] void decode_on(ferry::backend::Backend& backend, ferry::backend::Region region) {
  const QuantizedRows rows{.codes = QuantizedRows::Codes::Bytes,
                           .code_dtype = ferry::DType::F8E4M3,
                           .gguf_type = 0,
                           .columns = 1,
                           .pitch = 1,
                           .scales = QuantizedRows::Scales{.dtype = ferry::DType::F32,
                                                           .offset = 16,
                                                           .pitch = 4,
                                                           .block_rows = 1,
                                                           .block_columns = 1,
                                                           .rows_before = 0,
                                                           .columns_before = 0}};
  check(rows.codes != QuantizedRows::Codes::GgufBlocks && rows.codes != QuantizedRows::Codes::E2M1);
  const ferry::backend::StridedCopy copy{ferry::DType::BF16, ferry::DType::F32};
  if (backend.can_decode(region, rows, copy))
    backend.make_queue()->decode(region, region, rows, 0, copy);
}

[[maybe_unused]] void describe(const ferry::Checkpoint& checkpoint) {
  for (const ferry::TensorInfo& tensor : checkpoint.tensors({.dequantize = true})) {
    check(tensor.encoding.empty() || tensor.verbatim);
  }
  const ferry::Checkpoint::TypedMetadata metadata = checkpoint.typed_metadata();
  check(metadata.size() == checkpoint.metadata().size());
}

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool values_print = []() noexcept {
  const ferry::MetadataValue number{.value = std::uint32_t{7}};
  check(to_string(number) == "7" && std::holds_alternative<std::uint32_t>(number.value));
  static_assert(std::variant_size_v<ferry::MetadataValue::OneOrMany<bool>> == 3);
  return true;
}();

}  // namespace
}  // namespace public_names
