#include "formats/safetensors_json.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "base/checked.hpp"
#include "formats/json_reader.hpp"
#include "formats/safetensors_dtypes.hpp"

namespace ferry::detail {
namespace {

constexpr std::string_view metadata_key = safetensors_metadata_key;

class HeaderBuilder final : public JsonReader {
 public:
  explicit HeaderBuilder(std::size_t most_tensors) : JsonReader("the header") {
    header_.tensors.reserve(most_tensors);
  }

  Header take() && { return std::move(header_); }

  bool null() override { return next_ == Slot::Metadata || JsonReader::null(); }

  bool number_unsigned(std::uint64_t value) override {
    if (next_ != Slot::Number || value > std::numeric_limits<std::int64_t>::max()) {
      return JsonReader::number_unsigned(value);
    }
    if (numbers_->size() == Shape::max_rank) {
      refuse(field_, " has more than ", Shape::max_rank, " numbers, the limit of a tensor's rank");
    }
    numbers_->push_back(as_signed(value));
    return true;
  }

  bool string(std::string& value) override {
    if (next_ == Slot::DType) {
      entry_.dtype = value;
    } else if (next_ != Slot::MetadataValue) {
      skip("a string");
    } else if (!header_.metadata.emplace(field_, std::move(value)).second) {
      refuse("the key ", quote(field_), " appears twice");
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    if (next_ != Slot::Header && next_ != Slot::Tensor && next_ != Slot::Metadata) {
      skip("an object");
    }
    return descend();
  }

  bool start_array(std::size_t /*size*/) override {
    if (next_ == Slot::Numbers) {
      next_ = Slot::Number;
    } else {
      skip("a list");
    }
    return descend();
  }

  bool key(std::string& text) override {
    if (depth() == 1) {
      name_ = text;  // A move would take the parser's buffer, which would then grow again.
      next_ = name_ == metadata_key ? Slot::Metadata : Slot::Tensor;
      if (next_ == Slot::Metadata && std::exchange(has_metadata_, true)) refuse("it appears twice");
    } else if (depth() == 2) {
      field_ = text;
      next_ = name_ == metadata_key ? Slot::MetadataValue : start_field();
    }
    return true;
  }

  bool end_object() override {
    JsonReader::end_object();
    if (depth() == 1 && name_ != metadata_key) add_tensor(std::exchange(entry_, {}));
    return true;
  }

 private:
  /// What the next value is for.
  enum class Slot : std::uint8_t {
    Header,
    Tensor,
    Metadata,
    MetadataValue,
    DType,
    Numbers,
    Number,
    Unknown,
  };

  struct Entry {
    std::optional<std::string> dtype;
    std::optional<Strides> shape;
    std::optional<Strides> offsets;
  };

  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... reason) const {
    fail(ErrorCode::BadFormat, name_ == metadata_key ? name_ : "tensor " + quote(name_), ": ",
         reason...);
  }

  bool skip(const std::string& found) const override {
    switch (next_) {
      case Slot::Unknown:
        return true;
      case Slot::MetadataValue:
        refuse(quote(field_), " must be a string, not ", found);
      case Slot::DType:
        refuse(field_, " must be a string, not ", found);
      case Slot::Numbers:
        refuse(field_, " must be a list, not ", found);
      case Slot::Number:
        refuse(field_, " must hold whole numbers from 0 to 2^63 - 1, not ", found);
      default:
        refuse("it must be an object, not ", found);
    }
  }

  Slot start_field() {
    const auto start = [this](auto& value) {
      if (value) refuse(field_, " appears twice");
      return &value.emplace();
    };
    if (field_ == "dtype") {
      start(entry_.dtype);
      return Slot::DType;
    }
    if (field_ != "shape" && field_ != "data_offsets") return Slot::Unknown;
    numbers_ = start(field_ == "shape" ? entry_.shape : entry_.offsets);
    return Slot::Numbers;
  }

  void add_tensor(Entry entry) {
    if (!entry.dtype) refuse("it has no dtype");
    if (!entry.shape) refuse("it has no shape");
    if (!entry.offsets) refuse("it has no data_offsets");
    const std::optional<DType> dtype = safetensors_dtype(*entry.dtype);
    if (!dtype) refuse("unknown dtype ", quote(*entry.dtype));
    const Strides& offsets = *entry.offsets;
    if (offsets.size() != 2 || offsets[0] > offsets[1]) {
      refuse("data_offsets must be a begin and an end, not ", list(offsets));
    }

    TensorInfo tensor{name_, *dtype, std::move(*entry.dtype)};
    try {
      tensor.shape = *entry.shape;
      tensor.nbytes = byte_size(tensor.shape, tensor.dtype);
    } catch (const Error& error) {
      refuse(error.what());
    }
    if (tensor.nbytes != as_size(offsets[1] - offsets[0])) {
      refuse(tensor.dtype_name, tensor.shape, " takes ", tensor.nbytes, " bytes but data_offsets ",
             list(offsets), " hold ", offsets[1] - offsets[0]);
    }
    tensor.offset = as_size(offsets[0]);
    header_.tensors.push_back(std::move(tensor));
  }

  Header header_;
  bool has_metadata_ = false;
  Slot next_ = Slot::Header;
  std::string name_;   // The key at the top level.
  std::string field_;  // The key within the object of `name_`.
  Entry entry_;
  Strides* numbers_ = nullptr;
};

}  // namespace

Header parse_safetensors_json(std::string_view json) {
  constexpr std::size_t shortest_entry = 48;
  HeaderBuilder builder(
      std::min(as_size(std::ranges::count(json, '}')), json.size() / shortest_entry));
  builder.parse(json);
  return std::move(builder).take();
}

}  // namespace ferry::detail
