#include "formats/state_dict.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <span>
#include <utility>

#include "base/checked.hpp"
#include "base/layout.hpp"

namespace ferry::detail {
namespace {

using PickledKind = Pickled::Kind;
using Arguments = std::span<const Pickled* const>;

struct TorchDType {
  std::string_view name;
  std::string_view storage;  // Empty for newer dtypes, which have no storage class.
  DType dtype;
};

constexpr auto torch_dtypes = std::to_array<TorchDType>({
    {"torch.float64", "torch.DoubleStorage", DType::F64},
    {"torch.float32", "torch.FloatStorage", DType::F32},
    {"torch.float16", "torch.HalfStorage", DType::F16},
    {"torch.bfloat16", "torch.BFloat16Storage", DType::BF16},
    {"torch.int64", "torch.LongStorage", DType::I64},
    {"torch.int32", "torch.IntStorage", DType::I32},
    {"torch.int16", "torch.ShortStorage", DType::I16},
    {"torch.int8", "torch.CharStorage", DType::I8},
    {"torch.uint8", "torch.ByteStorage", DType::U8},
    {"torch.uint8", "torch.storage.UntypedStorage", DType::U8},
    {"torch.bool", "torch.BoolStorage", DType::Bool},
    {"torch.complex64", "torch.ComplexFloatStorage", DType::C64},
    {"torch.complex128", "torch.ComplexDoubleStorage", DType::C128},
    {"torch.uint16", "", DType::U16},
    {"torch.uint32", "", DType::U32},
    {"torch.uint64", "", DType::U64},
    {"torch.float8_e4m3fn", "", DType::F8E4M3},
    {"torch.float8_e5m2", "", DType::F8E5M2},
    {"torch.float8_e4m3fnuz", "", DType::F8E4M3FNUZ},
    {"torch.float8_e5m2fnuz", "", DType::F8E5M2FNUZ},
    {"torch.float8_e8m0fnu", "", DType::F8E8M0},
    {"torch.float4_e2m1fn_x2", "", DType::F4},
});

enum class CallKind : std::uint8_t {
  Mapping,
  Tensor,
  TensorWithDType,
  Parameter,        // Its first argument is the tensor.
  TensorWithState,  // Its first and third arguments are the call that makes the tensor.
  Ignored,
};

constexpr auto torch_callables = std::to_array<std::pair<std::string_view, CallKind>>({
    {"collections.OrderedDict", CallKind::Mapping},
    {"torch._utils._rebuild_tensor", CallKind::Tensor},
    {"torch._utils._rebuild_tensor_v2", CallKind::Tensor},
    {"torch._utils._rebuild_tensor_v3", CallKind::TensorWithDType},
    {"torch._utils._rebuild_parameter", CallKind::Parameter},
    {"torch._utils._rebuild_parameter_with_state", CallKind::Parameter},
    {"torch._tensor._rebuild_from_type_v2", CallKind::TensorWithState},
    {"torch.Tensor", CallKind::Ignored},
    {"torch.Size", CallKind::Ignored},
    {"torch.device", CallKind::Ignored},
    {"collections.Counter", CallKind::Ignored},
    {"_codecs.encode", CallKind::Ignored},
    {"__builtin__.bytes", CallKind::Ignored},
    {"__builtin__.set", CallKind::Ignored},
    {"builtins.set", CallKind::Ignored},
});

std::optional<CallKind> kind_of_call(std::string_view global) noexcept {
  for (const auto& [name, call_kind] : torch_callables) {
    if (name == global) return call_kind;
  }
  return std::nullopt;
}

std::optional<DType> torch_dtype(std::string_view global, std::string_view TorchDType::* spelling) {
  const auto* found = std::ranges::find(torch_dtypes, global, spelling);
  return found == torch_dtypes.end() ? std::nullopt : std::optional(found->dtype);
}

const Pickled& argument(Arguments arguments, std::size_t index, PickledKind kind,
                        const char* role) {
  if (index < arguments.size() && arguments[index]->kind == kind) return *arguments[index];
  fail(ErrorCode::BadFormat, "its ", role, " is missing or of the wrong type");
}

std::int64_t natural_argument(Arguments arguments, std::size_t index, const char* role) {
  const std::int64_t number = argument(arguments, index, PickledKind::Integer, role).number;
  if (number < 0) fail(ErrorCode::BadFormat, "its ", role, " is negative");
  return number;
}

DType dtype_argument(Arguments arguments, std::size_t index,
                     std::string_view TorchDType::* spelling) {
  const std::string& global = argument(arguments, index, PickledKind::Global, "dtype").text;
  if (const std::optional<DType> dtype = torch_dtype(global, spelling)) return *dtype;
  fail(ErrorCode::BadFormat, quote(global), " stands where its dtype should");
}

Strides numbers_argument(Arguments arguments, std::size_t index, const char* role) {
  const Arguments items = argument(arguments, index, PickledKind::Tuple, role).items;
  if (items.size() > Shape::max_rank) {
    fail(ErrorCode::BadFormat, "its rank is above ", Shape::max_rank);
  }
  Strides numbers;
  for (std::size_t i = 0; i < items.size(); ++i) {
    numbers.push_back(natural_argument(items, i, role));
  }
  return numbers;
}

/// PyTorch's layout counts pairs of 4-bit floats. Returns the layout in single elements.
Layout in_single_nibbles(const Layout& pairs) {
  if (pairs.shape.rank() == 0 || !is_row_major(pairs)) {
    fail(ErrorCode::BadFormat, "it has 4-bit floats that do not lie in whole rows");
  }
  Strides extents(pairs.shape.extents());
  extents.back() = checked_mul("its shape", extents.back(), 2);
  Layout layout = row_major(extents);
  layout.origin = checked_mul("its offset", pairs.origin, 2);
  return layout;
}

class Flattener {
 public:
  explicit Flattener(FindStorage find_storage) noexcept : find_storage_(find_storage) {}

  Header flatten(const Pickled& root) && {
    visit(root, 0);
    std::ranges::sort(header_.tensors, {}, [](const TensorInfo& tensor) {
      return std::pair(tensor.offset, std::string_view(tensor.name));
    });
    return std::move(header_);
  }

 private:
  static constexpr std::size_t most_tensors = 500'000;

  // NOLINTBEGIN(misc-no-recursion): bounded by the limit on nesting

  /// A pickle may refer to one object many times over, so the walk needs its own limits.
  void visit(const Pickled& object, std::size_t depth) {
    if (depth > deepest_nesting) {
      fail(ErrorCode::BadFormat, "it nests deeper than the limit of ", deepest_nesting);
    }
    if (++visits_ > most_pickled_objects) {
      fail(ErrorCode::BadFormat, "it has more objects than the limit of ", most_pickled_objects);
    }
    if (object.kind == PickledKind::Dict) visit_pairs(object.items, depth);
    if (object.kind == PickledKind::Call) visit_call(object, depth);
    if (object.kind != PickledKind::List && object.kind != PickledKind::Tuple) return;
    for (std::size_t i = 0; i < object.items.size(); ++i) {
      visit_member(Pickled{PickledKind::Integer, as_signed(i)}, *object.items[i], depth);
    }
  }

  void visit_member(const Pickled& key, const Pickled& value, std::size_t depth) {
    path_.push_back(&key);
    visit(value, depth + 1);
    path_.pop_back();
  }

  void visit_pairs(Arguments pairs, std::size_t depth) {
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
      visit_member(*pairs[i], *pairs[i + 1], depth);
      add_metadata(*pairs[i], *pairs[i + 1]);
    }
  }

  void visit_call(const Pickled& call, std::size_t depth) {
    Arguments arguments = call.items[1]->items;
    CallKind call_kind = kind_of_call(call.items[0]->text).value_or(CallKind::Ignored);
    if (call_kind == CallKind::TensorWithState) {
      call_kind = kind_of_call(argument(arguments, 0, PickledKind::Global, "tensor").text)
                      .value_or(CallKind::Ignored);
      arguments = argument(arguments, 2, PickledKind::Tuple, "tensor").items;
    }
    if (call_kind == CallKind::Tensor || call_kind == CallKind::TensorWithDType) {
      add_tensor(arguments, call_kind == CallKind::TensorWithDType);
    } else if (call_kind == CallKind::Parameter) {
      visit(argument(arguments, 0, PickledKind::Call, "parameter's tensor"), depth + 1);
    } else if (call_kind == CallKind::Mapping) {
      // Python 2 passed the items to the constructor.
      for (const Pickled* pair : arguments.empty() ? arguments : Arguments(arguments[0]->items)) {
        if (pair->items.size() != 2) {
          fail(ErrorCode::BadFormat, "an OrderedDict has an item that is no pair");
        }
        visit_pairs(pair->items, depth);
      }
      visit_pairs(Arguments(call.items).subspan(2), depth);
    }
  }

  // NOLINTEND(misc-no-recursion)

  void count_text_bytes(std::size_t bytes) {
    text_bytes_ += bytes;
    if (text_bytes_ <= largest_header) return;
    fail(ErrorCode::BadFormat, "its names take more than the limit of ", largest_header, " bytes");
  }

  /// The dotted name of the object being visited. Empty if a key on the path is neither UTF-8 text
  /// nor an integer.
  std::optional<std::string> name() {
    std::string joined;
    for (const Pickled* key : path_) {
      if (key->kind != PickledKind::Text && key->kind != PickledKind::Integer) return std::nullopt;
      count_text_bytes(key->text.size() + 1);
      joined += key->kind == PickledKind::Text ? key->text : std::to_string(key->number);
      joined += '.';
    }
    if (path_.empty()) return "tensor";
    joined.pop_back();
    return is_utf8(joined) ? std::optional(std::move(joined)) : std::nullopt;
  }

  void add_metadata(const Pickled& key, const Pickled& value) {
    MetadataValue typed;
    if (value.kind == PickledKind::Bool) {
      typed.value = value.number != 0;
    } else if (value.kind == PickledKind::Integer) {
      typed.value = value.number;
    } else if (value.kind == PickledKind::Float) {
      typed.value = std::bit_cast<double>(value.number);
    } else if (count_text_bytes(value.text.size());
               value.kind == PickledKind::Text && is_utf8(value.text)) {
      typed.value = value.text;
    } else {
      return;
    }
    path_.push_back(&key);
    const std::optional<std::string> joined =
        header_.metadata.size() < most_metadata ? name() : std::nullopt;
    path_.pop_back();
    if (!joined || !header_.metadata.emplace(*joined, to_string(typed)).second) return;
    if (value.kind != PickledKind::Text) header_.typed_metadata.emplace(*joined, std::move(typed));
  }

  void add_tensor(Arguments arguments, bool has_dtype) {
    const std::optional<std::string> joined = name();
    if (!joined) fail(ErrorCode::BadFormat, "a tensor's key is neither UTF-8 text nor an integer");
    if (header_.tensors.size() == most_tensors) {
      fail(ErrorCode::BadFormat, "it has more tensors than the limit of ", most_tensors);
    }
    try {
      const StorageId storage(argument(arguments, 0, PickledKind::PersistentId, "storage"));
      const DType dtype =
          has_dtype ? dtype_argument(arguments, 6, &TorchDType::name) : storage.dtype;
      const Layout layout{numbers_argument(arguments, 2, "shape"),
                          numbers_argument(arguments, 3, "stride"),
                          natural_argument(arguments, 1, "offset")};
      if (layout.strides.size() != layout.shape.rank()) {
        fail(ErrorCode::BadFormat, "it has the shape ", layout.shape, " but the strides ",
             list(layout.strides));
      }
      if (const std::size_t flags = has_dtype ? 7 : 6;
          flags < arguments.size() && !arguments[flags]->items.empty()) {
        fail(ErrorCode::BadFormat,
             "it is yet to be conjugated or negated; save it after resolve_conj() and "
             "resolve_neg()");
      }
      find_storage_(storage, dtype)
          .add_tensor(header_, *joined, dtype,
                      dtype == DType::F4 ? in_single_nibbles(layout) : layout);
    } catch (const Error& error) {
      fail_again(error, "tensor ", quote(*joined), ": ", error.what());
    }
  }

  static constexpr std::size_t most_metadata = 10'000;

  const FindStorage find_storage_;
  Header header_;
  std::vector<const Pickled*> path_;  // The keys that lead to the object being visited.
  std::size_t visits_ = 0;
  std::size_t text_bytes_ = 0;
};

}  // namespace

bool is_state_dict_global(std::string_view name) noexcept {
  return kind_of_call(name) || torch_dtype(name, &TorchDType::name) ||
         torch_dtype(name, &TorchDType::storage);
}

StorageId::StorageId(const Pickled& id) {
  const Arguments fields = argument(id.items, 0, PickledKind::Tuple, "storage").items;
  key = argument(fields, 2, PickledKind::Text, "storage's key").text;
  dtype = dtype_argument(fields, 1, &TorchDType::storage);
  nbytes = byte_size({natural_argument(fields, 4, "storage's size")}, dtype);
  if (fields.size() > 5 && fields[5]->kind != PickledKind::None) {
    fail(ErrorCode::BadFormat, "its storage is a view, as before PyTorch 0.4; save it again");
  }
}

Header flatten_state_dict(const Pickled& root, FindStorage find_storage) {
  return Flattener(find_storage).flatten(root);
}

}  // namespace ferry::detail
