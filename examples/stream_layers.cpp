// Runs a model of 12 layers under a budget that holds 4. The pager fetches each layer while the
// previous one is in use. The "kernel" here only adds up a layer's weights, on the host.

#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include <ferry/ferry.hpp>

namespace {

constexpr int layers = 12;
constexpr std::size_t width = 256;
constexpr std::size_t layer_bytes = width * width * sizeof(float);

std::string weight_name(int layer) { return "layers." + std::to_string(layer) + ".weight"; }

/// Saves a model in which every weight of a layer equals the layer's number.
void write_model(const std::filesystem::path& path, const ferry::Stream& stream) {
  ferry::Checkpoint::Arrays weights;
  for (int layer = 0; layer < layers; ++layer) {
    weights.emplace(weight_name(layer),
                    ferry::Array::full({width, width}, static_cast<float>(layer), stream));
  }
  ferry::save(path, weights, stream);
}

int run(const std::filesystem::path& path) {
  const ferry::Stream compute(ferry::Device::cpu());
  write_model(path, compute);

  const auto checkpoint = ferry::Checkpoint::open(path);
  const ferry::Pager pager(compute.device(), {.device_budget = 4 * layer_bytes});
  for (int layer = 0; layer < layers; ++layer) {
    pager.add(std::to_string(layer), checkpoint, {weight_name(layer)});
  }

  for (int token = 0; token < 5; ++token) {
    double sum = 0;
    for (int layer = 0; layer < layers; ++layer) {
      // `acquire` blocks only if the budget is full. It is the stream that waits for the data.
      const ferry::Lease lease = pager.acquire(std::to_string(layer), compute);
      // On a GPU, use `launch` and `device_ptr()` instead.
      compute.submit([&sum, weight = lease.at(weight_name(layer))] {
        for (const float value : weight.as_span<float>()) sum += value;
      });
    }  // A lease is dropped without waiting. Its memory is reused once the work has run.
    compute.synchronize();
    if (sum != static_cast<double>(width * width * layers * (layers - 1)) / 2) return 1;
  }
  std::cout << pager.stats() << '\n';
  return 0;
}

}  // namespace

/// The optional argument is the path at which to write the model.
int main(int argc, char** argv) try {
  return run(argc > 1 ? argv[1] : "example.safetensors");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
