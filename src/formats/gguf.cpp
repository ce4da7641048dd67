#include "formats/gguf.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <optional>

#include "base/checked.hpp"
#include "encodings/gguf_types.hpp"
#include "formats/diagnosis.hpp"
#include "formats/header_reader.hpp"

namespace ferry::detail {
namespace {

constexpr std::string_view magic = "GGUF";
constexpr std::uint64_t largest_count = std::numeric_limits<std::int64_t>::max();

enum class ValueType : std::uint8_t {
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  F32,
  Bool,
  String,
  List,
  U64,
  I64,
  F64,
};

/// The fewest bytes that a value of each type takes.
constexpr std::array<std::size_t, 13> value_sizes{1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

std::size_t size_of(ValueType type) { return value_sizes[static_cast<std::size_t>(type)]; }

class Parser : HeaderReader {
 public:
  explicit Parser(const File& file) : HeaderReader(file), file_(file) {}

  Header parse() {
    take(magic.size());
    check_version(static_cast<std::uint32_t>(number(4)));
    const std::uint64_t tensors = count(24);
    const std::uint64_t entries = count(13);
    Header header;
    for (std::uint64_t i = 0; i < entries; ++i) read_entry(header);
    for (std::uint64_t i = 0; i < tensors; ++i) header.tensors.push_back(read_tensor());
    place(header.tensors);
    return header;
  }

 private:
  /// Reads a count of items, and checks that so many items of at least `each` bytes can follow.
  std::uint64_t count(std::size_t each) {
    const std::uint64_t items = number(8);
    expect(items, each);
    return items;
  }

  std::string_view text() { return take(count(1)); }

  ValueType value_type() {
    const std::uint64_t type = number(4);
    if (type >= value_sizes.size()) refuse("unknown type ", type, " of a metadata value");
    return static_cast<ValueType>(type);
  }

  void check_version(std::uint32_t version) const {
    const auto is_known = [](std::uint32_t candidate) { return candidate == 2 || candidate == 3; };
    if (is_known(version)) return;
    if (const std::uint32_t swapped = __builtin_bswap32(version); is_known(swapped)) {
      refuse("GGUF version ", swapped,
             " in big-endian byte order; convert it to little-endian with gguf-convert-endian");
    }
    refuse("GGUF version ", version, ", but only versions 2 and 3 can be read");
  }

  template <class T>
  T scalar() {
    if constexpr (std::is_same_v<T, std::string>) {
      return std::string(text());
    } else if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<float>(scalar<std::uint32_t>());
    } else if constexpr (std::is_same_v<T, double>) {
      return std::bit_cast<double>(scalar<std::uint64_t>());
    } else {
      return static_cast<T>(number(sizeof(T)));
    }
  }

  /// Reads one value, or a list if `length` is set.
  template <class T>
  MetadataValue scalars(std::optional<std::uint64_t> length) {
    if (!length) return {scalar<T>()};
    std::vector<T> list(*length);
    std::generate(list.begin(), list.end(), [this] { return scalar<T>(); });
    return {std::move(list)};
  }

  // NOLINTNEXTLINE(misc-no-recursion): bounded by the limit on nesting
  MetadataValue read_value(ValueType type, std::size_t depth) {
    std::optional<std::uint64_t> length;
    if (type == ValueType::List) {
      if (depth == deepest_nesting) refuse("lists nest deeper than the limit of ", deepest_nesting);
      type = value_type();
      length = count(size_of(type));
    }
    if (type != ValueType::List) {
      constexpr std::array<MetadataValue (Parser::*)(decltype(length)), value_sizes.size()> readers{
          &Parser::scalars<std::uint8_t>,  &Parser::scalars<std::int8_t>,
          &Parser::scalars<std::uint16_t>, &Parser::scalars<std::int16_t>,
          &Parser::scalars<std::uint32_t>, &Parser::scalars<std::int32_t>,
          &Parser::scalars<float>,         &Parser::scalars<bool>,
          &Parser::scalars<std::string>,   nullptr,
          &Parser::scalars<std::uint64_t>, &Parser::scalars<std::int64_t>,
          &Parser::scalars<double>};
      return (this->*readers[static_cast<std::size_t>(type)])(length);
    }
    std::vector<MetadataValue> lists;
    while (lists.size() < *length) lists.push_back(read_value(type, depth + 1));
    return {std::move(lists)};
  }

  void read_entry(Header& header) {
    const auto [entry, fresh] = header.metadata.emplace(text(), "");
    auto& [key, value] = *entry;
    if (!fresh) refuse("the key ", quote(key), " appears twice");
    const ValueType type = value_type();
    MetadataValue typed = read_value(type, 0);
    value = to_string(typed);
    if (type != ValueType::String) header.typed_metadata.emplace(key, std::move(typed));
    if (key != "general.alignment") return;
    alignment_ = whole_number<std::uint32_t>(value).value_or(0);
    if (alignment_ == 0) {
      refuse(key, " is ", quote(value), ", but must be a positive 32-bit number");
    }
  }

  TensorInfo read_tensor() {
    TensorInfo tensor{std::string(text())};
    const auto refuse_tensor = [&](const auto&... reason) {
      refuse("tensor ", quote(tensor.name), ": ", reason...);
    };
    const std::uint64_t rank = number(4);
    if (rank > Shape::max_rank) refuse_tensor("rank ", rank, " is above ", Shape::max_rank);
    std::vector<std::uint64_t> extents(rank);
    for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
      *extent = number(8);
      if (*extent > largest_count) refuse_tensor("an extent of ", *extent, " is too large");
    }

    const std::uint64_t id = number(4);
    const std::string unknown_name = "type " + std::to_string(id);
    const GgufType unknown{0, unknown_name, 1, 0};
    const auto* type = std::ranges::find(gguf_types, id, &GgufType::id);
    if (type == gguf_types.end()) type = &unknown;
    if (const std::uint64_t row = rank > 0 ? extents.back() : 1; row % type->block_elements != 0) {
      refuse_tensor("rows of ", row, " elements are no whole number of ", type->name, " blocks of ",
                    type->block_elements);
    }
    tensor.dtype = type->dtype;
    tensor.dtype_name = type->name;
    tensor.block_elements = type->block_elements;
    tensor.offset = number(8);
    try {
      tensor.shape = extents;
      tensor.nbytes = checked_mul("its size", tensor.shape.elements() / type->block_elements,
                                  type->block_bytes);
    } catch (const Error& error) {
      refuse_tensor(error.what());
    }
    // A tensor of an unknown type is treated as one opaque block, whose size `place` sets.
    if (type == &unknown) tensor.block_elements = std::max<std::size_t>(tensor.shape.elements(), 2);
    if (tensor.block_elements > 1) tensor.encoding = type->name;
    if (tensor.offset % alignment_ != 0) {
      refuse_tensor("its offset, ", tensor.offset, ", is not aligned to ", alignment_, " bytes");
    }
    if (tensor.nbytes > largest_count || tensor.offset > largest_count - tensor.nbytes) {
      refuse_tensor(tensor.nbytes, " bytes at offset ", tensor.offset, " fit in no file");
    }
    return tensor;
  }

  /// Makes the tensors' offsets count from the start of the file. A tensor of an unknown type gets
  /// all the bytes up to the next tensor.
  void place(std::vector<TensorInfo>& tensors) const {
    sort_by_offset(file_, tensors);
    std::uint64_t end = 0;
    std::uint64_t next = file_.size();
    for (auto tensor = tensors.rbegin(); tensor != tensors.rend(); ++tensor) {
      tensor->offset += round_up(position(), alignment_);
      if (tensor->shape.elements() == 0) continue;
      if (tensor->nbytes == 0) tensor->nbytes = std::max(next, tensor->offset + 1) - tensor->offset;
      if (end > 0 && tensor->offset == next) {
        refuse("tensor ", quote(tensor->name), " overlaps another at its start");
      }
      end = std::max<std::uint64_t>(end, tensor->offset + tensor->nbytes);
      next = tensor->offset;
    }
    if (end > file_.size()) file_.refuse_truncated(end);
  }

  const File& file_;
  std::uint32_t alignment_ = default_gguf_alignment;
};

}  // namespace

bool is_gguf(std::string_view start) noexcept { return start.starts_with(magic); }

Header read_gguf_header(const File& file) {
  if (is_gguf(file.start())) return Parser(file).parse();
  fail_on(file.path(), ErrorCode::BadFormat,
          recognise_other_format(file.start())
              .value_or("not a GGUF file: it starts with " + quote(file.start().substr(0, 24))));
}

}  // namespace ferry::detail
