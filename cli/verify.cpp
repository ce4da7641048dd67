#include "verify.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#ifdef FERRY_HAS_XXHASH
#define XXH_INLINE_ALL
#include <xxhash.h>
#endif

#include <ferry/copy.hpp>
#include <ferry/host_transfer.hpp>

namespace ferry::cli {
namespace {

constexpr std::size_t piece = std::size_t{4} << 20U;

#ifdef FERRY_HAS_XXHASH
class Hasher {
 public:
  Hasher() { XXH3_64bits_reset(&state_); }
  void add(std::span<const std::byte> bytes) {
    XXH3_64bits_update(&state_, bytes.data(), bytes.size());
  }
  [[nodiscard]] std::optional<std::uint64_t> digest() const { return XXH3_64bits_digest(&state_); }

 private:
  XXH3_state_t state_{};
};
#else
struct Hasher {
  void add(std::span<const std::byte> /*bytes*/) {}
  [[nodiscard]] std::optional<std::uint64_t> digest() const { return std::nullopt; }
};
#endif

BufferView piece_for(const Device& device) {
  return HostTransferBuffer({piece}, DType::U8, HostTransferPolicy::Transfer, device);
}

}  // namespace

Verifier::Verifier(Checkpoint checkpoint, Stream stream, bool dequantize)
    : checkpoint_(std::move(checkpoint)),
      stream_(std::move(stream)),
      dequantize_(dequantize),
      returned_(piece_for(stream_.device())),
      stored_(piece_for(Device::cpu())),
      cast_(piece_for(Device::cpu())) {}

void Verifier::check(const NamedViews& tensors) {
  for (const auto& [name, view] : tensors) {
    if (const auto checksum = check(name, view)) checksums_[name] = *checksum;
  }
}

std::optional<std::uint64_t> Verifier::check(const std::string& name,
                                             const BufferView& loaded) const {
  LoadOptions again{.names = {{name}}, .read = ReadMode::Buffered, .dequantize = dequantize_};
  TensorInfo tensor = checkpoint_.tensors(again).front();
  std::optional<BufferView> second_load;
  if (!tensor.verbatim) {
    if (tensor.dtype != loaded.dtype()) again.dtype = loaded.dtype();
    tensor = checkpoint_.tensors(again).front();
    second_load = checkpoint_.load(Stream(Device::cpu()), again).at(name);
  }
  const std::filesystem::path& path = checkpoint_.files()[tensor.file];
  const auto refuse = [&](const std::string& reason) {
    throw std::runtime_error("verify: " + path.string() + ": tensor \"" + tensor.name + "\" " +
                             reason);
  };
  const DType dtype = *loaded.dtype();
  const bool is_cast = dtype != tensor.dtype;
  const std::size_t stored_width = is_cast ? dtype_bits(tensor.dtype) / 8 : 1;
  const std::size_t width = is_cast ? dtype_bits(dtype) / 8 : 1;
  const std::size_t count = tensor.nbytes / stored_width;
  if (loaded.size() != count * width) refuse("has " + std::to_string(loaded.size()) + " bytes");

  Hasher hasher;
  for (std::size_t at = 0; at < count;) {
    const std::size_t taken = std::min(piece / std::max(width, stored_width), count - at);
    const BufferView window(returned_, 0, taken * width);
    copy(window, {loaded, at * width, window.size()}, stream_);

    BufferView expected(stored_, 0, taken * stored_width);
    if (second_load) {
      expected = BufferView(*second_load, at * stored_width, expected.size());
    } else {
      checkpoint_.read_file(tensor.file, tensor.offset + at * stored_width,
                            expected.as_writable_bytes());
    }
    if (is_cast) {
      const BufferView converted(cast_, 0, window.size());
      copy(converted.typed(dtype), expected.typed(tensor.dtype), Device::cpu().default_stream());
      expected = converted;
    }

    const std::span<const std::byte> found = window.as_bytes();
    const std::span<const std::byte> wanted = expected.as_bytes();
    if (std::memcmp(found.data(), wanted.data(), found.size()) != 0) {
      const auto differs = std::ranges::mismatch(found, wanted).in1 - found.begin();
      refuse("differs from the file at its byte " +
             std::to_string(at * width + static_cast<std::size_t>(differs)));
    }
    hasher.add(found);
    at += taken;
  }
  return hasher.digest();
}

}  // namespace ferry::cli
