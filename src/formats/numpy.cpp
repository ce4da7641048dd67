#include "formats/numpy.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/checked.hpp"
#include "base/layout.hpp"
#include "formats/extent.hpp"

namespace ferry::detail {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::string_view npy_extension = ".npy";
constexpr std::size_t largest_npy_header = 65'535;

constexpr auto numpy_dtypes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::Bool},
    {"u1", DType::U8},
    {"i1", DType::I8},
    {"u2", DType::U16},
    {"i2", DType::I16},
    {"u4", DType::U32},
    {"i4", DType::I32},
    {"u8", DType::U64},
    {"i8", DType::I64},
    {"f2", DType::F16},
    {"f4", DType::F32},
    {"f8", DType::F64},
    {"c8", DType::C64},
    {"c16", DType::C128},
});

struct ArrayDescription {
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<Strides> shape;
};

/// Parses the Python dict literal in a .npy header. Throws `Unsupported` for a record type.
class LiteralParser {
 public:
  explicit LiteralParser(std::string_view text) noexcept : rest_(text) {}

  ArrayDescription parse() {
    ArrayDescription array;
    expect("{");
    items("}", [&] { entry(array); });
    if (!array.descr || !array.fortran_order || !array.shape) {
      fail(ErrorCode::BadFormat, "the header lacks one of descr, fortran_order and shape");
    }
    return array;
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorCode::BadFormat, "the header should have ", expected, " at ",
         quote(rest_.substr(0, 20)));
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(token);
  }

  template <class Item>
  void items(std::string_view close, Item item) {
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string string() {
    const bool is_single = accept("'");
    if (!is_single && !accept("\"")) refuse("a string");
    const std::size_t length = rest_.find(is_single ? '\'' : '"');
    if (length == std::string_view::npos) refuse("a string");
    return std::string(std::exchange(rest_, rest_.substr(length + 1)).substr(0, length));
  }

  void extent(Strides& shape) {
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    const auto value = whole_number<std::int64_t>(digits);
    if (!value) refuse("an extent");
    rest_.remove_prefix(digits.size());
    accept("L");  // Python 2 wrote this suffix.
    shape.push_back(*value);
  }

  void entry(ArrayDescription& array) {
    const std::string key = string();
    expect(":");
    if (key == "descr" && !array.descr) {
      if (accept("[")) fail(ErrorCode::Unsupported, "it is an array of records");
      array.descr = string();
    } else if (key == "fortran_order" && !array.fortran_order) {
      array.fortran_order = accept("True");
      if (!*array.fortran_order) expect("False");
    } else if (key == "shape" && !array.shape) {
      expect("(");
      items(")", [this, &shape = array.shape.emplace()] { extent(shape); });
    } else {
      fail(ErrorCode::BadFormat, "the header's key ", quote(key), " is unknown, or there twice");
    }
  }

  std::string_view rest_;
};

DType dtype_of_descr(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [spelling, dtype] : numpy_dtypes) {
    if (spelling == code) return dtype;
  }
  const char* why = "is not one of numbers that can be loaded";
  if (code.starts_with('O')) why = "is of pickled objects, which are never run";
  if (code.starts_with('V')) why = "no longer says what it was, as when NumPy saves bfloat16";
  fail(ErrorCode::Unsupported, "its dtype, ", quote(descr), ", ", why);
}

Layout column_major(const Shape& shape) {
  Strides reversed(shape.extents());
  std::ranges::reverse(reversed);
  Strides strides = row_major(reversed).strides;
  std::ranges::reverse(strides);
  return {shape, strides};
}

void add_array(Header& header, std::string name, const Extent& bytes) {
  const Range range = bytes.range();
  const auto read = [&](std::size_t size) {
    if (size > range.size()) fail(ErrorCode::BadFormat, "it is truncated inside its header");
    return bytes.file().read_text(range.begin, size);
  };
  std::string text = read(std::clamp<std::uint64_t>(range.size(), 12, 256));
  if (!is_npy(text)) fail(ErrorCode::BadFormat, "it does not start as a NumPy array does");
  const int version = static_cast<unsigned char>(text[6]);
  if (version < 1 || version > 3) {
    fail(ErrorCode::BadFormat, "it has version ", version, ", but only 1 to 3 can be read");
  }
  const std::size_t start = version == 1 ? 10 : 12;
  const std::size_t length = little_endian(std::string_view(text).substr(8, start - 8));
  if (length > largest_npy_header) {
    fail(ErrorCode::BadFormat, "its header has ", length, " bytes, above the limit of ",
         largest_npy_header);
  }
  if (start + length > text.size()) text = read(start + length);

  const ArrayDescription array =
      LiteralParser(std::string_view(text).substr(start, length)).parse();
  const DType dtype = dtype_of_descr(*array.descr);
  const Shape shape(*array.shape);
  const std::size_t size = byte_size(shape, dtype);
  if (const std::uint64_t found = range.size() - start - length; found != size) {
    fail(ErrorCode::BadFormat,
         found < size ? "it is truncated: " : "bytes follow the array: ", tensor_type(dtype, shape),
         " takes ", size, " bytes but it has ", found);
  }
  const Extent data = bytes.part(start + length, size);
  (array.descr->starts_with('>') ? data.swapped(dtype) : data)
      .add_tensor(header, std::move(name), dtype,
                  *array.fortran_order ? column_major(shape) : row_major(shape));
}

}  // namespace

bool is_npy(std::string_view start) noexcept { return start.starts_with(npy_magic); }

Header read_npy_header(const File& file) {
  Header header;
  try {
    add_array(header, "array", Extent(file, Range{0, file.size()}));
  } catch (const Error& error) {
    refuse_contents(file, error);
  }
  return header;
}

Header read_npz_header(const File& archive, std::span<const ZipMember> members) {
  Header header;
  for (const ZipMember& member : members) {
    const std::string_view name = member.name;
    const Extent bytes(archive, member);
    try {
      if (!name.ends_with(npy_extension)) fail(ErrorCode::Unsupported, "it is not an array");
      if (!is_utf8(name)) fail(ErrorCode::BadFormat, "its name is not UTF-8");
      add_array(header, std::string(name.substr(0, name.size() - npy_extension.size())), bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unsupported) {
        refuse_contents(archive, error, concat("the member ", quote(name), ": "));
      }
      header.warnings.push_back(concat(printable(archive.path().native()), ": the member ",
                                       quote(name), " is left out: ", error.what()));
    }
  }
  return header;
}

}  // namespace ferry::detail
