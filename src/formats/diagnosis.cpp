#include "formats/diagnosis.hpp"

#include <algorithm>
#include <array>

namespace ferry::detail {
namespace {

using namespace std::string_view_literals;

constexpr const char* convert_first = "write it as safetensors with `ferry convert`";
constexpr const char* convert_pickle =
    "if you trust it, load it in Python and write it with safetensors.torch.save_file";
constexpr const char* convert_ggml = "convert it to GGUF with the script that llama.cpp has";
constexpr const char* save_as_utf8 = "if it is an index, save it as UTF-8";
constexpr const char* download_failed = "the download failed, so fetch it again";

struct Signature {
  std::string_view magic;
  const char* what;
  const char* remedy;
};

constexpr std::array signatures{
    Signature{"PK\x03\x04", "a zip archive, such as a PyTorch .bin or .pt file", convert_first},
    Signature{"\x80\x02", "a Python pickle", convert_pickle},
    Signature{"\x80\x03", "a Python pickle", convert_pickle},
    Signature{"\x80\x04", "a Python pickle", convert_pickle},
    Signature{"\x80\x05", "a Python pickle", convert_pickle},
    Signature{"\x1f\x8b", "a gzip archive", "unpack it with gunzip"},
    Signature{"\x93NUMPY", "a NumPy array", convert_first},
    Signature{"\x89HDF\r\n\x1a\n", "an HDF5 file, such as Keras weights",
              "read it with h5py and write it with safetensors.numpy.save_file"},
    Signature{"GGUF", "a GGUF file", "open it by itself, not through an index"},
    Signature{"\xFF\xFE", "UTF-16 text", save_as_utf8},
    Signature{"\xFE\xFF", "UTF-16 text", save_as_utf8},
    Signature{"lmgg", "an old GGML model", convert_ggml},
    Signature{"fmgg", "an old GGML model", convert_ggml},
    Signature{"tjgg", "an old GGML model", convert_ggml},
};

/// Matches a protocol buffer whose first field is a small IR version, followed by another field of
/// an ONNX model.
bool is_onnx(std::string_view start) {
  return start.size() > 2 && start[0] == '\x08' && start[1] > 0 && start[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(start[2]) != std::string_view::npos;
}

std::string diagnosis(std::string_view what, std::string_view remedy) {
  return "this is " + std::string(what) + "; " + std::string(remedy);
}

std::optional<std::string> recognise_text(std::string_view text) {
  if (text.starts_with("version https://git-lfs")) {
    return diagnosis("a Git LFS pointer", "run `git lfs pull` to fetch the data");
  }
  if (text.starts_with('<')) return diagnosis("an HTML or XML page", download_failed);
  if (!text.starts_with('{') && !text.starts_with('[')) return std::nullopt;
  return diagnosis("JSON, such as a server's error", download_failed);
}

}  // namespace

std::string_view opening_text(std::string_view start) noexcept {
  if (start.find('\0') != std::string_view::npos) return {};
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  start.remove_prefix(std::min(start.size(), start.find_first_not_of(" \t\r\n")));
  return start;
}

std::optional<std::string> recognise_other_format(std::string_view start) {
  if (start.empty()) return std::string("the file is empty; ") + download_failed;
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return std::string("the file starts with nothing but zeros; ") + download_failed;
  }
  for (const auto& [magic, what, remedy] : signatures) {
    if (start.starts_with(magic)) return diagnosis(what, remedy);
  }
  if (is_onnx(start)) {
    return diagnosis("an ONNX model", "write its initializers with safetensors.numpy.save_file");
  }
  return recognise_text(opening_text(start));
}

}  // namespace ferry::detail
