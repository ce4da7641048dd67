// libFuzzer's entry point. FERRY_FUZZ names the parser, as seeds.py lists them.
// Any input must be taken, or refused with an `Error` whose message is safe to print.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/ferry.hpp>

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

template <class Action>
void take_or_refuse(Action action) {
  try {
    action();
  } catch (const ferry::Error& error) {
    require(ferry::printable(error.what()) == error.what());
  }
}

/// The input becomes the file `name`, in a folder that seeds.py has filled with those it goes with.
std::filesystem::path write(const char* name, std::string_view input) {
  std::filesystem::path path = std::filesystem::current_path() / name;
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << input;
  return path;
}

/// A broadcast or a compressed array may be far larger than its file.
std::vector<std::string> names_of_small(const std::vector<ferry::TensorInfo>& tensors) {
  std::vector<std::string> names;
  for (const ferry::TensorInfo& tensor : tensors) {
    if (tensor.nbytes <= 1'000'000 && names.size() < 100) names.push_back(tensor.name);
  }
  return names;
}

void load(const ferry::Checkpoint& checkpoint, ferry::LoadOptions options) {
  const ferry::Stream stream(ferry::Device::cpu());
  options.names = names_of_small(checkpoint.tensors(options));
  const auto arrays = checkpoint.load(stream, options);
  stream.synchronize();
  require(arrays.size() == options.names->size());
}

void open_and_load(const std::filesystem::path& path) {
  const auto checkpoint = ferry::Checkpoint::open(path);
  for (const ferry::TensorInfo& tensor : checkpoint.tensors()) {
    const std::uintmax_t size = std::filesystem::file_size(checkpoint.files().at(tensor.file));
    require(tensor.nbytes == 0 || !tensor.verbatim ||
            (tensor.nbytes <= size && tensor.offset <= size - tensor.nbytes));
  }
  // What opens also loads, unless it is compressed and turns out to be damaged.
  try {
    load(checkpoint, {.dtype = ferry::DType::F16});
  } catch (const ferry::Error& error) {
    require(error.code() == ferry::ErrorCode::BadFormat &&
            !std::ranges::all_of(checkpoint.tensors(), &ferry::TensorInfo::verbatim));
  }
  load(checkpoint, {.dequantize = true});
}

void parse(std::string_view parser, std::string_view input) {
  if (parser == "size") {
    const std::size_t size = ferry::parse_size(input);
    require(ferry::parse_size(std::to_string(size)) == size);
  } else if (parser == "device") {
    const ferry::Device device = ferry::Device::parse(input);
    require(ferry::Device::parse(device.name()) == device);
  } else if (parser == "config") {
    write("config.json", input);
    for (const auto& entry : std::filesystem::directory_iterator(".")) {
      if (entry.path().extension() == ".safetensors") take_or_refuse([&] { open_and_load(entry); });
    }
  } else if (parser == "schemes") {  // A config on one line, and then a file.
    write("config.json", input.substr(0, input.find('\n')));
    open_and_load(write("input", input.substr(input.find('\n') + 1)));
  } else {
    open_and_load(write(parser == "gguf" ? "model-00001-of-00002.gguf" : "input", input));
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const parser = std::getenv("FERRY_FUZZ");
  require(parser != nullptr);
  take_or_refuse([&] { parse(parser, {reinterpret_cast<const char*>(data), size}); });
  return 0;
}
