#include "formats/safetensors.hpp"

#include <nlohmann/json.hpp>

#include "base/checked.hpp"
#include "formats/diagnosis.hpp"
#include "formats/safetensors_json.hpp"

namespace ferry::detail {
namespace {

constexpr std::uint64_t length_size = 8;

/// Returns the length of the header's JSON, after checking that it lies within the file.
std::uint64_t read_header_length(const File& file) {
  const std::string& start = file.start();
  const std::uint64_t length = little_endian(std::string_view(start).substr(0, length_size));
  const std::size_t first = start.find_first_not_of(" \t\r\n", length_size);
  const bool opens_object =
      first != std::string::npos && start[first] == '{' && opening_text(start).empty();

  // A valid length can look like another format's signature, so signatures are tried only if the
  // file does not look like safetensors.
  if (!opens_object || length > largest_header) {
    if (const auto other = recognise_other_format(start)) {
      fail_on(file.path(), ErrorCode::BadFormat, *other);
    }
  }
  if (file.size() < length_size) file.refuse_truncated(length_size, " in the header's length");
  if (!opens_object && (first != std::string::npos || length > largest_header)) {
    fail_on(file.path(), ErrorCode::BadFormat, "not a safetensors file: it starts with ",
            quote(start.substr(0, 24)));
  }
  if (length > largest_header) {
    const std::uint64_t swapped = __builtin_bswap64(length);
    fail_on(file.path(), ErrorCode::BadFormat, "the header's length is ", length,
            " bytes, above the limit of ", largest_header,
            swapped < file.size() ? concat("; it would be ", swapped,
                                           " in big-endian byte order, "
                                           "but safetensors is little-endian")
                                  : "");
  }
  if (length > file.size() - length_size) {
    file.refuse_truncated(length_size + length, " inside the header");
  }
  return length;
}

/// Sorts the tensors, checks that they cover the data exactly, and makes their offsets count from
/// the start of the file.
void place_tensors(const File& file, std::vector<TensorInfo>& tensors, std::uint64_t data_start) {
  sort_by_offset(file, tensors);
  std::uint64_t end = 0;
  for (TensorInfo& tensor : tensors) {
    if (tensor.offset > end) {
      fail_on(file.path(), ErrorCode::BadFormat, "a hole of ", tensor.offset - end,
              " bytes lies before tensor ", quote(tensor.name), " at offset ", tensor.offset);
    }
    end += tensor.nbytes;
    tensor.offset += data_start;
  }
  const std::uint64_t expected = data_start + end;
  if (expected > file.size()) file.refuse_truncated(expected);
  if (expected < file.size()) {
    fail_on(file.path(), ErrorCode::BadFormat, file.size() - expected,
            " bytes follow the last tensor: expected ", expected, " bytes but found ", file.size());
  }
}

/// Quotes a string with only the escapes that JSON requires, as the safetensors package does.
std::string header_string(std::string_view text) { return nlohmann::json(text).dump(); }

}  // namespace

Header read_safetensors_header(const File& file) {
  const std::uint64_t length = read_header_length(file);
  const std::string json = file.read_text(length_size, length);
  Header header;
  try {
    header = parse_safetensors_json(json);
  } catch (const Error& error) {
    fail_on(file.path(), ErrorCode::BadFormat, error.what());
  }
  place_tensors(file, header.tensors, length_size + length);
  return header;
}

std::string format_safetensors_header(const Header& header, bool keep_empty_metadata) {
  std::string json = "{";
  const auto add_key = [&json](std::string_view key) {
    if (json.back() != '{') json += ',';
    json += header_string(key) + ':';
  };
  if (!header.metadata.empty() || keep_empty_metadata) {
    add_key(safetensors_metadata_key);
    json += '{';
    for (const auto& [key, value] : header.metadata) {
      add_key(key);
      json += header_string(value);
    }
    json += '}';
  }
  for (const TensorInfo& tensor : header.tensors) {
    add_key(tensor.name);
    json += R"({"dtype":")" + tensor.dtype_name + R"(","shape":[)";
    for (const std::int64_t extent : tensor.shape) {
      if (json.back() != '[') json += ',';
      json += std::to_string(extent);
    }
    json += R"(],"data_offsets":[)" + std::to_string(tensor.offset) + ',' +
            std::to_string(tensor.offset + tensor.nbytes) + "]}";
  }
  json += '}';
  json.resize(round_up(json.size(), length_size), ' ');
  if (json.size() > largest_header) {
    fail(ErrorCode::InvalidArgument, "the header would have ", json.size(),
         " bytes, above the limit of ", largest_header, "; use smaller shards or less metadata");
  }
  std::string length;
  for (std::size_t i = 0; i < length_size; ++i) length += static_cast<char>(json.size() >> (8 * i));
  return length + json;
}

}  // namespace ferry::detail
