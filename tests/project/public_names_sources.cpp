#include <filesystem>

#include "public_names.hpp"

namespace public_names {
namespace {

struct OneByte final : ferry::Source {
  [[nodiscard]] std::uint64_t size() const override { return contents.size(); }
  [[nodiscard]] ferry::SourceHints hints() const override {
    return {.alignment = 1, .request_size = 64, .depth = 1, .largest_gap = 0};
  }
  void read(std::span<const ferry::ReadRequest> requests,
            const ferry::StopToken& /*stop*/) const override {
    for (const ferry::ReadRequest& request : requests) {
      contents.copy(reinterpret_cast<char*>(request.bytes.data()), request.bytes.size(),
                    request.offset);
    }
  }

  std::string json = R"({"x":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  std::string contents = static_cast<char>(json.size()) + std::string(7, '\0') + json + '7';
};

struct Everywhere final : ferry::FileSystem {
  std::shared_ptr<ferry::Source> open(std::string_view /*name*/,
                                      const ferry::StopToken& /*stop*/) override {
    return std::make_shared<OneByte>();
  }
};

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool reads_and_saves = []() noexcept {
  const ferry::Stream stream(ferry::Device::cpu());
  const auto files = std::make_shared<Everywhere>();
  check(files->list("", {}).empty());
  const ferry::OpenOptions options{.variant = "", .revision = "", .file_system = files, .stop = {}};
  check(ferry::Checkpoint::open("any", options).path().empty() && !to_string(options).empty());

  const auto checkpoint = ferry::Checkpoint::open_source(std::make_shared<OneByte>(), "name");
  const ferry::TensorRegion all{{.axis = 0}};
  const auto arrays =
      checkpoint.load(stream, {.read = ferry::ReadMode::ZeroCopy, .regions = {{"x", all}}});
  const ferry::TypedBuffer<std::uint8_t> byte(stream.device(), 1);
  const ferry::TensorPart part{.name = "x", .region = all, .view = byte};
  checkpoint.load_into({part}, stream);
  checkpoint.load_into({{"x", all, byte}}, stream);
  checkpoint.load_into({{"x", byte}}, stream);
  checkpoint.load_into({}, stream).synchronize();
  check(checkpoint.read_stats().zero_copy_bytes == 0 && !to_string(part).empty());
  ferry::Pager(stream.device())
      .add_parts("key", checkpoint, {ferry::GroupPart{.name = "a", .tensor = "x", .region = all}});

  const ferry::PendingSave pending = ferry::save_async("/dev/null/x.safetensors", arrays, stream);
  pending.captured.synchronize();
  check(throws(ferry::ErrorCode::Io, [&] { pending.completion.synchronize(); }));
  check(ferry::pending_saves().empty() && !to_string(pending).empty());
  check(ferry::Error(ferry::ErrorCode::Io, "message", 2).error_number() == 2);
  return true;
}();

}  // namespace
}  // namespace public_names
