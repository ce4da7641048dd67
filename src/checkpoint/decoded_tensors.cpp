#include "checkpoint/decoded_tensors.hpp"

#include <algorithm>
#include <utility>

#include "base/dtype.hpp"
#include "checkpoint/catalog.hpp"
#include "checkpoint/schemes.hpp"
#include "formats/gguf.hpp"

namespace ferry::detail {
namespace {

/// Splits a name after its last dot.
std::pair<std::string_view, std::string_view> split_name(std::string_view name) noexcept {
  const std::size_t length = name.rfind('.') + 1;
  return {name.substr(0, length), name.substr(length)};
}

/// The name up to and including its last dot, except that "layer.weight.absmax" gives "layer.".
std::string_view module_of(std::string_view name) noexcept {
  if (name.starts_with("weight.")) return {};
  const std::size_t weight = name.find(".weight.");
  return weight == std::string_view::npos ? split_name(name).first : name.substr(0, weight + 1);
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> words) noexcept {
  return std::ranges::any_of(words,
                             [&](auto word) { return text.find(word) != std::string_view::npos; });
}

/// Returns the error that `function` throws, to be reported later. Cancellation and lack of memory
/// say nothing about the checkpoint, so they are thrown at once.
template <class Function>
Failure deferred_failure(Function function) {
  try {
    function();
    return nullptr;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::OutOfMemory) throw;
    return current_failure();
  }
}

TensorInfo decoded_info(std::string name, const TensorInfo& codes,
                        const encodings::Encoding& encoding) {
  Strides extents(encoding.shape.extents());
  if (encoding.is_transposed) std::swap(extents[extents.size() - 2], extents.back());
  const Shape shape(extents);
  return {.name = std::move(name),
          .dtype = DType::F32,
          .dtype_name = "F32",
          .shape = shape,
          .nbytes = byte_size(shape, DType::F32),
          .file = codes.file,
          .offset = codes.offset,
          .verbatim = false};
}

}  // namespace

DecodedTensors::DecodedTensors(Catalog& catalog, const FileStore* store) {
  const std::vector<TensorInfo>& tensors = catalog.contents.tensors;
  refuse_codes_stored_as_floats(catalog);
  if (by_codes_.empty() && std::ranges::none_of(tensors, may_hold_codes)) return;
  QuantisationConfig config;
  const bool is_gguf_file = is_gguf(catalog.files.front()->start());
  if (store && !is_gguf_file) {
    config_failure_ = deferred_failure(
        [&] { config = read_quantisation_config(*store, catalog.path.parent_path()); });
  }
  for (const TensorInfo& tensor : tensors) {
    if (may_hold_codes(tensor)) recognise(catalog, tensor, config);
  }
  if (is_gguf_file) return;
  refuse_codes_without_scales(
      catalog, config.method != QuantisationConfig::Method::None || !by_codes_.empty());
}

void DecodedTensors::recognise(Catalog& catalog, const TensorInfo& codes,
                               const QuantisationConfig& config) {
  for (const Scheme& scheme : schemes()) {
    if (!codes.name.ends_with(scheme.codes_ending)) continue;
    const auto stem =
        std::string_view(codes.name).substr(0, codes.name.size() - scheme.codes_ending.size());
    EncodingBuilder builder(catalog, codes, stem);
    if (!scheme.matches(builder)) continue;

    DecodedTensor decoded{{std::string(stem).append(scheme.decoded_ending)}};
    const std::string module(split_name(codes.name).first);
    decoded.failure = deferred_failure([&] {
      scheme.build(builder, config);
      const std::string& name = decoded.info.name;
      if (codes_of(name) || (name != codes.name && catalog.by_name.find(name))) {
        fail(ErrorCode::BadFormat, "another tensor has the name that ", quote(codes.name),
             " decodes to");
      }
      for (const char* extra : {"pre_quant_scale", "svdquant_lora_a"}) {
        if (!catalog.by_name.find(module + extra)) continue;
        fail(ErrorCode::Unsupported, "its weights are right only with ", quote(module + extra));
      }
      decoded.info = decoded_info(name, codes, builder.encoding);
    });

    absorb_parts(catalog, codes, builder);
    decoded.encoding = std::move(builder.encoding);
    return add(codes, std::move(decoded));
  }
}

void DecodedTensors::absorb_parts(Catalog& catalog, const TensorInfo& codes,
                                  const EncodingBuilder& builder) {
  const std::string module(split_name(codes.name).first);
  std::vector<TensorInfo>& tensors = catalog.contents.tensors;
  for (const TensorInfo* part : builder.taken()) {
    if (part != &codes) absorbed_.emplace(part, &codes);
    if (builder.encoding.name.empty()) continue;
    tensors[as_size(part - tensors.data())].encoding = builder.encoding.name;
  }
  // These tensors quantise the module's input, which decoded weights do not need.
  for (const char* unused : {"input_scale", "input_scale_ub", "input_global_scale",
                             "input_zero_point", "activation_scale"}) {
    for (const std::string& name : {module + unused, codes.name + '_' + unused}) {
      if (const TensorInfo* found = catalog.by_name.find(name)) absorbed_.emplace(found, &codes);
    }
  }
}

/// Marks narrow weights that no scheme recognised as undecodable, if their module has a scale or
/// the model is quantised. Otherwise they load as plain tensors.
void DecodedTensors::refuse_codes_without_scales(const Catalog& catalog, bool is_quantised) {
  std::map<std::string_view, const TensorInfo*> scale_in_module;
  for (const TensorInfo& tensor : catalog.contents.tensors) {
    const std::string_view last = split_name(tensor.name).second;
    if (absorbs(tensor) || !contains_any(last, {"scale", "absmax", "SCB"})) continue;
    scale_in_module.emplace(module_of(tensor.name), &tensor);
  }
  for (const TensorInfo& tensor : catalog.contents.tensors) {
    if (!may_hold_codes(tensor) || with_codes(tensor) || absorbs(tensor)) continue;
    const std::string_view module = module_of(tensor.name);
    const std::string_view in_module = std::string_view(tensor.name).substr(module.size());
    if (contains_any(in_module, {"scale"}) ||
        (is_integer(tensor.dtype) && !contains_any(in_module, {"weight"}))) {
      continue;
    }
    const auto scale = scale_in_module.find(module);
    if (scale == scale_in_module.end() && !is_quantised) continue;
    const std::string reason =
        scale == scale_in_module.end()
            ? " has no scales; if this is one shard of a model, open the model's folder"
            : concat(" with ", describe_stored(*scale->second), " is no scheme that is known");
    add(tensor,
        {tensor,
         {},
         std::make_shared<Error>(ErrorCode::Unsupported, describe_stored(tensor) + reason)});
  }
}

/// bitsandbytes can store packed codes in a tensor of any dtype. Such a tensor is recognised by its
/// ".absmax", and marked as undecodable.
void DecodedTensors::refuse_codes_stored_as_floats(const Catalog& catalog) {
  constexpr std::string_view ending = ".absmax";
  for (const TensorInfo& scale : catalog.contents.tensors) {
    const std::string_view name = scale.name;
    if (!name.ends_with(ending)) continue;
    const TensorInfo* codes = catalog.by_name.find(name.substr(0, name.size() - ending.size()));
    if (codes == nullptr || may_hold_codes(*codes)) continue;
    const std::string reason = concat(describe_stored(*codes), " with ", describe_stored(scale),
                                      " is no scheme that is known");
    add(*codes, {*codes, {}, std::make_shared<Error>(ErrorCode::Unsupported, reason)});
  }
}

void DecodedTensors::add(const TensorInfo& codes, DecodedTensor decoded) {
  const DecodedTensor& added = by_codes_.emplace(&codes, std::move(decoded)).first->second;
  codes_by_name_.emplace(added.info.name, &codes);
  if (added.failure) undecodable_by_module_.emplace(module_of(codes.name), &codes);
}

const DecodedTensor* DecodedTensors::with_codes(const TensorInfo& stored) const noexcept {
  const auto found = by_codes_.find(&stored);
  return found == by_codes_.end() ? nullptr : &found->second;
}

const TensorInfo* DecodedTensors::codes_of(std::string_view name) const noexcept {
  const auto found = codes_by_name_.find(name);
  return found == codes_by_name_.end() ? nullptr : found->second;
}

bool DecodedTensors::absorbs(const TensorInfo& stored) const noexcept {
  return absorbed_.contains(&stored) && !with_codes(stored);
}

const TensorInfo* DecodedTensors::codes_for_part(const TensorInfo& stored) const noexcept {
  if (with_codes(stored)) return &stored;
  if (const auto found = absorbed_.find(&stored); found != absorbed_.end()) return found->second;
  const auto found = undecodable_by_module_.find(module_of(stored.name));
  return found == undecodable_by_module_.end() || stored.name.ends_with("bias") ? nullptr
                                                                                : found->second;
}

}  // namespace ferry::detail
