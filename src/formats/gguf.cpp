#include "formats/gguf.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/checked.hpp"
#include "encodings/gguf_types.hpp"
#include "formats/diagnosis.hpp"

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

template <class Float>
std::string float_text(Float value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

/// Reads a header from start to end. No count is trusted before it is known to fit in the file.
class Parser {
 public:
  explicit Parser(const File& file) : file_(file), window_(file.start()) {}

  Header parse() {
    take(magic.size());
    check_version(static_cast<std::uint32_t>(number(4)));
    const std::uint64_t tensors = count(24);
    const std::uint64_t entries = count(13);
    Header header;
    for (std::uint64_t i = 0; i < entries; ++i) read_entry(header.metadata);
    for (std::uint64_t i = 0; i < tensors; ++i) header.tensors.push_back(read_tensor());
    place(header.tensors);
    return header;
  }

 private:
  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... reason) const {
    fail_on(file_.path(), ErrorCode::BadFormat, reason...);
  }

  void expect(std::uint64_t items, std::size_t each) const {
    if (items > (largest_header - position_) / each) {
      refuse("the header has a count of ", items, " before its byte ", position_,
             ", which takes it above the limit of ", largest_header, " bytes");
    }
    const std::uint64_t end = position_ + items * each;
    if (end > file_.size()) file_.refuse_truncated(end, " inside the header");
  }

  /// The next bytes, which last until the next call.
  std::string_view take(std::size_t size) {
    expect(size, 1);
    if (position_ + size > window_start_ + window_.size()) {
      window_start_ = position_;
      const std::size_t ahead = std::min<std::uint64_t>(256 * KiB, file_.size() - position_);
      window_ = file_.read_text(position_, std::max(size, ahead));
    }
    position_ += size;
    return std::string_view(window_).substr(position_ - size - window_start_, size);
  }

  std::uint64_t number(std::size_t size) { return little_endian(take(size)); }

  /// A count of things that take at least `each` bytes.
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

  std::string scalar_text(ValueType type) {
    using enum ValueType;
    if (type == String) return json_string(text());
    const std::uint64_t bits = number(size_of(type));
    if (type == Bool) return bits != 0 ? "true" : "false";
    if (type == F32) return float_text(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    if (type == F64) return float_text(std::bit_cast<double>(bits));
    if (type != I8 && type != I16 && type != I32 && type != I64) return std::to_string(bits);
    const std::size_t unused = 64 - 8 * size_of(type);
    return std::to_string(as_signed(bits << unused) >> unused);
  }

  // NOLINTNEXTLINE(misc-no-recursion): bounded by the limit on nesting
  void append_json(std::string& json, ValueType type, std::size_t depth) {
    if (type != ValueType::List) {
      json += scalar_text(type);
      return;
    }
    if (depth == deepest_nesting) refuse("lists nest deeper than the limit of ", deepest_nesting);
    const ValueType item = value_type();
    json += '[';
    for (std::uint64_t i = 0, items = count(size_of(item)); i < items; ++i) {
      if (i > 0) json += ',';
      append_json(json, item, depth + 1);
    }
    json += ']';
  }

  void read_entry(Checkpoint::Metadata& metadata) {
    const auto [entry, fresh] = metadata.emplace(text(), "");
    auto& [key, value] = *entry;
    if (!fresh) refuse("the key ", quote(key), " appears twice");
    if (const ValueType type = value_type(); type == ValueType::String) {
      value = text();
    } else {
      append_json(value, type, 0);
    }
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
    const auto* type = std::ranges::find(gguf_types, id, &GgufType::id);
    if (type == gguf_types.end()) refuse_tensor("unknown dtype ", id);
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
    if (tensor.offset % alignment_ != 0) {
      refuse_tensor("its offset, ", tensor.offset, ", is not aligned to ", alignment_, " bytes");
    }
    if (tensor.nbytes > largest_count || tensor.offset > largest_count - tensor.nbytes) {
      refuse_tensor(tensor.nbytes, " bytes at offset ", tensor.offset, " fit in no file");
    }
    return tensor;
  }

  /// Counts the tensors' offsets from the start of the file.
  void place(std::vector<TensorInfo>& tensors) const {
    sort_by_offset(file_, tensors);
    std::uint64_t end = 0;
    for (TensorInfo& tensor : tensors) {
      tensor.offset += round_up(position_, alignment_);
      if (tensor.nbytes > 0) end = tensor.offset + tensor.nbytes;
    }
    if (end > file_.size()) file_.refuse_truncated(end);
  }

  const File& file_;
  std::string window_;
  std::uint64_t window_start_ = 0;
  std::uint64_t position_ = 0;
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
