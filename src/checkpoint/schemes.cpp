#include "checkpoint/schemes.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/function_ref.hpp"

namespace ferry::detail {
namespace {

using encodings::Packing;
using encodings::Role;
using Builder = EncodingBuilder;
using Config = QuantisationConfig;
using QuantMethod = QuantisationConfig::Method;

constexpr std::size_t whole_axis = WeightFormat::whole_axis;
constexpr std::size_t word_size = 32;
constexpr std::array float_dtypes{DType::F32, DType::F16, DType::BF16};
constexpr std::array scale_dtypes{DType::F32, DType::F16, DType::BF16, DType::F8E8M0, DType::U8};
constexpr std::array exponent_dtypes{DType::U8, DType::F8E8M0};
constexpr std::array word_dtypes{DType::I32, DType::U32};
constexpr PartLayout one_for_each_matrix{{whole_axis}, {whole_axis}};

bool is_fp8(DType dtype) noexcept { return dtype >= DType::F8E4M3 && dtype <= DType::F8E5M2FNUZ; }

bool is_word(DType dtype) noexcept { return dtype == DType::I32 || dtype == DType::U32; }

void expect_method(const Builder& builder, const Config& config,
                   std::initializer_list<QuantMethod> methods) {
  if (std::ranges::find(methods, config.method) != methods.end()) return;
  if (config.method == QuantMethod::None) {
    fail(ErrorCode::BadFormat, "no config.json beside it has a quantization_config to say how ",
         describe_stored(builder.codes()), " is packed");
  }
  fail(ErrorCode::Unsupported, describe_stored(builder.codes()), " is not how the quant_method ",
       quote(config.method_name), " stores weights");
}

/// The shape of `codes` with its last extent multiplied by `weights` / `cells`.
Shape widened(const Shape& codes, std::size_t weights, std::size_t cells = 1) {
  Strides extents(codes.extents());
  extents.back() = checked_mul("its size", extents.back(), as_signed(weights)) / as_signed(cells);
  return extents;
}

PartLayout blocks_of(const WeightFormat& format) {
  return {{format.block_rows}, {format.block_columns}};
}

/// Scales that are stored as u8 are E8M0 exponents, unless `layout` gives another dtype.
void add_scales(Builder& builder, const TensorInfo& scales, PartLayout layout) {
  if (scales.dtype == DType::U8 && !layout.dtype) layout.dtype = DType::F8E8M0;
  builder.add(Role::Scales, scales, layout);
}

/// Returns the one format for which `suits` is true, or throws `BadFormat`. Formats with the same
/// bits and the same effective block size count as one.
WeightFormat only_format(const Builder& builder, std::span<const WeightFormat> formats,
                         const TensorInfo& scales, FunctionRef<bool(const WeightFormat&)> suits) {
  const auto effective_format = [&](const WeightFormat& format) {
    return std::tuple(format.bits, std::min(format.block_rows, builder.encoding.matrix_rows()),
                      std::min(format.block_columns, builder.encoding.columns()));
  };
  const WeightFormat* found = nullptr;
  for (const WeightFormat& format : formats) {
    if (!suits(format)) continue;
    if (found && effective_format(*found) != effective_format(format)) {
      fail(ErrorCode::BadFormat, "it is ambiguous: the config has two formats that suit ",
           describe_stored(builder.codes()), " with ", describe_stored(scales));
    }
    if (!found || format.is_symmetric) found = &format;
  }
  if (found) return *found;
  fail(ErrorCode::BadFormat,
       formats.empty() ? "no config.json beside it gives a block size for "
                       : "no format in the config suits ",
       describe_stored(builder.codes()), " with ", describe_stored(scales));
}

void add_e2m1_codes(Builder& builder, const Shape& shape) {
  builder.encoding.shape = shape;
  builder.add(Role::Codes, builder.codes(), {{}, {2}, Packing::E2M1, false, DType::U8});
}

void build_gguf(Builder& builder, const Config& /*config*/) {
  const TensorInfo& codes = builder.codes();
  const auto* type = std::ranges::find(gguf_types, codes.dtype_name, &GgufType::name);
  if (type == gguf_types.end()) {
    fail(ErrorCode::Unsupported, "GGUF's ", codes.dtype_name, " is unknown to this version");
  }
  builder.encoding = {.name = type->name, .shape = codes.shape, .gguf_type = type};
  builder.add(Role::Codes, codes,
              {{}, {type->block_elements, type->block_bytes}, Packing::GgufBlocks});
}

/// llama.cpp stores the global scale as a separate tensor, and applies it after the block scales.
void build_scaled_gguf(Builder& builder, const Config& config) {
  build_gguf(builder, config);
  builder.add(Role::Scales, builder.need(".scale", float_dtypes), one_for_each_matrix);
}

/// Builds an encoding of int8 or 8-bit floats, with one scale per tensor, per row or per block.
void build_scaled_bytes(Builder& builder, const Config& config, std::string_view scales_ending) {
  const TensorInfo& codes = builder.codes();
  const TensorInfo& scales = builder.need(scales_ending, scale_dtypes);
  if (codes.dtype == DType::I8 && config.method == QuantMethod::Fp8) {
    builder.encoding.name = "mxfp4";
    add_e2m1_codes(builder, widened(codes.shape, 2));
    return add_scales(builder, builder.need(scales_ending, exponent_dtypes), {{}, {32}});
  }
  if (config.method == QuantMethod::FbgemmFp8 && codes.shape.rank() > 2) {
    fail(ErrorCode::Unsupported, "fbgemm_fp8 scales stacked experts by column, as in ",
         describe_stored(codes), ", and this version cannot decode that");
  }
  if (codes.dtype == DType::I8) expect_method(builder, config, {QuantMethod::CompressedTensors});
  builder.encoding.shape = codes.shape;
  builder.add(Role::Codes, codes, {});

  WeightFormat format{.block_rows = whole_axis};
  builder.encoding.name = "fp8-tensor";
  if (!builder.fits(scales, blocks_of(format))) {
    format.block_rows = 1;
    builder.encoding.name = "fp8-channel";
  }
  if (!builder.fits(scales, blocks_of(format))) {
    builder.encoding.name = "fp8-block";
    format = only_format(builder, config.formats, scales, [&](const WeightFormat& candidate) {
      return builder.fits(scales, blocks_of(candidate));
    });
  }
  if (codes.dtype == DType::I8) builder.encoding.name = "int8";
  add_scales(builder, scales, blocks_of(format));

  const bool is_symmetric =
      config.formats.empty() || std::ranges::any_of(config.formats, &WeightFormat::is_symmetric);
  if (builder.find("_zero_point") || !is_symmetric) {
    const std::array dtypes{codes.dtype};
    builder.add(Role::ZeroPoints, builder.need("_zero_point", dtypes), blocks_of(format));
  }
}

/// gpt-oss's own code keeps these weights as they are stored, and transformers transposes them.
void build_mxfp4(Builder& builder, const Config& /*config*/) {
  const bool is_original = builder.codes().name.ends_with(".blocks");
  const TensorInfo& scales = builder.need(is_original ? ".scales" : "_scales", exponent_dtypes);
  builder.encoding = {.name = "mxfp4", .is_transposed = !is_original};
  if (scales.shape.rank() != 3) {
    fail(ErrorCode::BadFormat, describe_stored(scales), " should have three axes");
  }
  add_e2m1_codes(builder, widened(scales.shape, 32));
  add_scales(builder, scales, {{}, {32}});
}

void build_nvfp4(Builder& builder, std::string_view global_ending) {
  builder.encoding.name = "nvfp4";
  add_e2m1_codes(builder, widened(builder.codes().shape, 2));
  add_scales(builder, builder.need("weight_scale", std::array{DType::F8E4M3}), {{}, {16}});
  builder.add(Role::GlobalScale, builder.need(global_ending, float_dtypes), one_for_each_matrix);
}

void build_model_opt_nvfp4(Builder& builder, const Config& config) {
  expect_method(builder, config, {QuantMethod::ModelOpt});
  build_nvfp4(builder, "weight_scale_2");
}

void build_packed_floats(Builder& builder, const Config& config) {
  expect_method(builder, config, {QuantMethod::CompressedTensors});
  builder.take("weight_shape");
  const TensorInfo* scales = builder.find("weight_scale");
  if (scales == nullptr || scales->dtype != DType::U8) {
    builder.encoding.divides = true;
    return build_nvfp4(builder, "weight_global_scale");
  }
  builder.encoding.name = "mxfp4";
  add_e2m1_codes(builder, widened(builder.codes().shape, 2));
  add_scales(builder, *builder.take("weight_scale"), {{}, {32}});
}

void add_group_indices(Builder& builder, std::string_view ending, bool is_reordered) {
  builder.encoding.is_reordered = is_reordered;
  builder.add(Role::GroupIndices, builder.need(ending, word_dtypes), {{whole_axis}, {}});
}

void build_packed_integers(Builder& builder, const Config& config) {
  builder.encoding.name = "packed-int";
  expect_method(builder, config, {QuantMethod::CompressedTensors});
  const TensorInfo& scales = builder.need("weight_scale", float_dtypes);
  const TensorInfo& shape = builder.need("weight_shape", std::array{DType::I64, DType::I32});
  builder.encoding.shape = builder.read_integers(shape);
  if (builder.encoding.shape.rank() < 2) {
    fail(ErrorCode::BadFormat, describe_stored(shape), " should list at least two extents");
  }
  const auto words = [](unsigned bits) {
    return PartLayout{{}, {word_size, bits}, Packing::AlongRows};
  };
  const WeightFormat format =
      only_format(builder, config.formats, scales, [&](const WeightFormat& candidate) {
        return builder.fits(builder.codes(), words(candidate.bits)) &&
               builder.fits(scales, blocks_of(candidate));
      });
  // Older releases of compressed-tensors padded each word, instead of letting a code span two.
  if (const std::size_t in_word = word_size / format.bits;
      word_size % format.bits != 0 && builder.encoding.columns() > in_word &&
      builder.fits(builder.codes(), {{}, {in_word}})) {
    fail(ErrorCode::BadFormat, "it is ambiguous: rows this short of ", format.bits,
         "-bit codes are as long with their words padded as without");
  }
  builder.encoding.bits = format.bits;
  builder.encoding.zero_point = static_cast<float>(1U << (format.bits - 1));
  builder.add(Role::Codes, builder.codes(), words(format.bits));
  add_scales(builder, scales, blocks_of(format));
  if (builder.find("weight_g_idx")) add_group_indices(builder, "weight_g_idx", true);
  if (format.is_symmetric && !builder.find("weight_zero_point")) return;

  const TensorInfo& zero_points =
      builder.need("weight_zero_point", std::array{DType::I32, DType::I8});
  if (zero_points.dtype == DType::I8) {
    return builder.add(Role::ZeroPoints, zero_points, blocks_of(format));
  }
  if (format.block_rows != 1) {
    fail(ErrorCode::Unsupported, describe_stored(zero_points), " is packed, but not by rows");
  }
  builder.encoding.zero_point = 0;
  builder.add(Role::ZeroPoints, zero_points,
              {{word_size, format.bits}, {format.block_columns}, Packing::AcrossRows});
}

void build_gptq(Builder& builder, const Config& config) {
  builder.encoding.name = "gptq";
  const TensorInfo& scales = builder.need("scales", float_dtypes);
  const TensorInfo& zero_points = builder.need("qzeros", word_dtypes);
  const Shape& stored = builder.codes().shape;
  const auto layouts_for = [&](const WeightFormat& format) {
    builder.encoding.shape = widened({stored[1], stored[0]}, word_size, format.bits);
    const Packing zeros =
        config.has_zero_points_less_one ? Packing::AcrossRowsLessOne : Packing::AcrossRows;
    return std::pair(PartLayout{{}, {format.block_columns}, Packing::None, true},
                     PartLayout{{word_size, format.bits}, {format.block_columns}, zeros, true});
  };
  const WeightFormat format =
      only_format(builder, config.formats, scales, [&](const WeightFormat& candidate) {
        const auto [of_scales, of_zero_points] = layouts_for(candidate);
        return builder.fits(scales, of_scales) && builder.fits(zero_points, of_zero_points);
      });
  const auto [of_scales, of_zero_points] = layouts_for(format);
  builder.encoding.bits = format.bits;
  builder.add(Role::Codes, builder.codes(),
              {{}, {word_size, format.bits}, Packing::AlongRows, true});
  builder.add(Role::Scales, scales, of_scales);
  builder.add(Role::ZeroPoints, zero_points, of_zero_points);
  if (config.is_reordered || builder.find("g_idx")) {
    add_group_indices(builder, "g_idx", config.is_reordered);
  }
}

void build_awq(Builder& builder, const Config& config) {
  const Shape& stored = builder.codes().shape;
  const encodings::Grouping group{config.formats.front().block_columns};
  builder.encoding = {.name = "awq", .bits = 4};
  builder.encoding.shape = {checked_mul("its size", stored[1], 8), stored[0]};
  builder.add(Role::Codes, builder.codes(), {{8}, {}, Packing::AcrossRowsInterleaved, true});
  builder.add(Role::Scales, builder.need("scales", float_dtypes), {{}, group, Packing::None, true});
  builder.add(Role::ZeroPoints, builder.need("qzeros", word_dtypes),
              {{8}, group, Packing::AcrossRowsInterleaved, true});
}

/// GPTQ and AWQ give their tensors the same names.
void build_qweight(Builder& builder, const Config& config) {
  expect_method(builder, config, {QuantMethod::Gptq, QuantMethod::Awq});
  if (!is_word(builder.codes().dtype) || builder.codes().shape.rank() != 2) {
    fail(ErrorCode::BadFormat, describe_stored(builder.codes()), " should be a matrix of I32");
  }
  config.method == QuantMethod::Gptq ? build_gptq(builder, config) : build_awq(builder, config);
}

void build_mlx(Builder& builder, const Config& config) {
  expect_method(builder, config, {QuantMethod::Mlx});
  const auto own = config.formats_by_module.find(builder.stem());
  const WeightFormat& format =
      own == config.formats_by_module.end() ? config.formats.front() : own->second;
  const Shape& stored = builder.codes().shape;
  PartLayout groups = blocks_of(format);
  if (format.mode == "affine") {
    builder.encoding = {.name = "mlx-affine",
                        .shape = widened(stored, word_size, format.bits),
                        .bits = format.bits};
    builder.add(Role::Codes, builder.codes(), {{}, {word_size, format.bits}, Packing::AlongRows});
    builder.add(Role::Scales, builder.need(".scales", float_dtypes), groups);
    return builder.add(Role::Biases, builder.need(".biases", float_dtypes), groups);
  }
  if (format.mode == "mxfp8") {
    builder.encoding = {.name = "fp8-block", .shape = widened(stored, 4)};
    builder.add(Role::Codes, builder.codes(), {.dtype = DType::F8E4M3});
  } else {
    builder.encoding.name = format.mode == "nvfp4" ? "nvfp4" : "mxfp4";
    add_e2m1_codes(builder, widened(stored, 8));
    if (format.mode == "nvfp4") groups.dtype = DType::F8E4M3;
  }
  add_scales(builder, builder.need(".scales", std::array{DType::U8}), groups);
}

bool holds_bytes(const Builder& builder) {
  return is_fp8(builder.codes().dtype) || builder.codes().dtype == DType::I8;
}

template <DType Type>
bool has_dtype(const Builder& builder) {
  return builder.codes().dtype == Type;
}

bool holds_stacked_blocks(const Builder& builder) {
  return has_dtype<DType::U8>(builder) && builder.codes().shape.rank() == 4;
}

constexpr std::array all_schemes{
    Scheme{".weight", ".weight",
           [](const Builder& b) { return b.codes().dtype_name == "NVFP4" && b.find(".scale"); },
           build_scaled_gguf},
    Scheme{"", "", [](const Builder& b) { return b.codes().block_elements > 1; }, build_gguf},
    Scheme{"qweight", "weight", [](const Builder& /*b*/) { return true; }, build_qweight},
    Scheme{"weight_packed", "weight", has_dtype<DType::I32>, build_packed_integers},
    Scheme{"weight_packed", "weight", has_dtype<DType::U8>, build_packed_floats},
    Scheme{"_blocks", "", holds_stacked_blocks, build_mxfp4},
    Scheme{".blocks", "", holds_stacked_blocks, build_mxfp4},
    Scheme{"weight", "weight",
           [](const Builder& b) { return has_dtype<DType::U8>(b) && b.find("weight_scale_2"); },
           build_model_opt_nvfp4},
    Scheme{".weight", ".weight",
           [](const Builder& b) { return has_dtype<DType::U32>(b) && b.find(".scales"); },
           build_mlx},
    Scheme{"", "", [](const Builder& b) { return holds_bytes(b) && b.find("_scale_inv"); },
           [](Builder& b, const Config& config) { build_scaled_bytes(b, config, "_scale_inv"); }},
    Scheme{"", "", [](const Builder& b) { return holds_bytes(b) && b.find("_scale"); },
           [](Builder& b, const Config& config) { build_scaled_bytes(b, config, "_scale"); }},
    Scheme{".weight", ".weight",
           [](const Builder& b) { return holds_bytes(b) && b.find(".scale"); },
           [](Builder& b, const Config& config) {
             expect_method(b, config, {QuantMethod::Fp8});
             build_scaled_bytes(b, config, ".scale");
           }},
};

}  // namespace

std::span<const Scheme> schemes() noexcept { return all_schemes; }

bool may_hold_codes(const TensorInfo& tensor) noexcept {
  const DType dtype = tensor.dtype;
  const bool is_narrow_integer = is_integer(dtype) && dtype_bits(dtype) <= 32;
  return tensor.block_elements > 1 ||
         (tensor.shape.rank() >= 2 && (is_narrow_integer || is_fp8(dtype) || !is_castable(dtype)));
}

}  // namespace ferry::detail
