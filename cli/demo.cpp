#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <stdexcept>

#include <fmt/format.h>
#include <unistd.h>

#include <ferry/ferry.hpp>

#include "commands.hpp"
#include "measure.hpp"
#include "report.hpp"
#include "signals.hpp"
#include "verify.hpp"

namespace ferry::cli {
namespace {

constexpr std::int64_t side = 2048;
constexpr std::size_t layer_count = 4;
constexpr std::size_t layer_elements = side * side;
constexpr std::size_t layer_bytes = layer_elements * sizeof(float);

std::string layer_name(std::size_t layer) { return fmt::format("layer.{}.weight", layer); }

/// The sample's values are whole numbers below 256, which bf16 holds exactly.
float weight(std::size_t layer, std::size_t index) {
  return static_cast<float>((index * 31 + layer) % 251);
}

/// A new folder among the temporary files, removed with all that it holds, even after Ctrl-C.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "ferry-demo-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("demo: cannot create " + path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code left_behind;
    std::filesystem::remove_all(path_, left_behind);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  DeferredSignals signals_;
  std::string path_;
};

void write_sample(const std::string& path) {
  const Stream host(Device::cpu());
  Checkpoint::Arrays tensors;
  std::vector<float> values(layer_elements);
  for (std::size_t layer = 0; layer < layer_count; ++layer) {
    for (std::size_t i = 0; i < layer_elements; ++i) values[i] = weight(layer, i);
    tensors.emplace(layer_name(layer), Array::from_host(values, {side, side}, host));
  }
  save(path, tensors, host);
}

void check_transposed(const Array& array, const Stream& stream) {
  const std::vector<float> values = array.astype(DType::F32, stream).to_vector<float>();
  for (std::size_t i = 0; i < layer_elements; ++i) {
    if (values[i] == weight(0, i % side * side + i / side)) continue;
    throw std::runtime_error(fmt::format("demo: element {} of the transpose is wrong", i));
  }
}

struct Step {
  std::string name;
  std::size_t bytes;
  double seconds;
  double memcpy_seconds = time_memcpy(bytes, 1);
};

}  // namespace

void demo(const Options& options) {
  const Stream stream(options.device());
  const TemporaryFolder sample;
  write_sample(sample.path());

  const Checkpoint checkpoint = Checkpoint::open(sample.path());
  Checkpoint::Arrays arrays;
  std::vector<Step> steps;
  steps.push_back({"load the cached file", total_bytes(checkpoint.tensors()), time_median([&] {
                     arrays.clear();
                     arrays = checkpoint.load(stream);
                     stream.synchronize();
                   })});
  Verifier(checkpoint, stream).check(arrays);

  const Array first = arrays.at(layer_name(0));
  const auto turned = [&] { return first.transpose({1, 0}, stream).astype(DType::BF16, stream); };
  const auto fetch = [&] {
    HostTransferBuffer::copy_from_array(first, HostTransferPolicy::Transfer, stream).synchronize();
  };
  steps.push_back({"copy a tensor to the host", layer_bytes, time_median(fetch)});
  steps.push_back({"cast it to bf16", layer_bytes,
                   time_median([&] { first.astype(DType::BF16, stream).eval(); })});
  steps.push_back({"transpose and cast it", layer_bytes, time_median([&] { turned().eval(); })});
  const Array result = turned();
  result.eval();
  check_transposed(result, stream);

  if (options.json) {
    Json report{{"device", stream.device().name()}, {"verified", true}};
    for (const auto& [name, bytes, seconds, memcpy_seconds] : steps) {
      report["steps"].push_back({{"name", name},
                                 {"bytes", bytes},
                                 {"seconds", seconds},
                                 {"memcpy_seconds", memcpy_seconds}});
    }
    print_json(report);
    return;
  }
  std::cout << fmt::format("Wrote a checkpoint of {} ({}) and loaded it onto {}.\n\n",
                           count_text(layer_count, "tensor"), size_text(layer_count * layer_bytes),
                           stream.device().name());
  std::vector<Row> rows{{"step", "size", "time", "speed", "plain memcpy"}};
  for (const auto& [name, bytes, seconds, memcpy_seconds] : steps) {
    rows.push_back({name, size_text(bytes), time_text(seconds), rate_text(bytes, seconds),
                    rate_text(bytes, memcpy_seconds)});
  }
  print_table("<>>>>", rows);
  std::cout << "\nVerified: every tensor matches the file, and the transpose is exact.\n";
}

}  // namespace ferry::cli
