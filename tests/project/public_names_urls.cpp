#include "public_names.hpp"

namespace public_names {
namespace {

struct Nothing final : ferry::FileSystem {
  std::shared_ptr<ferry::Source> open(std::string_view /*name*/,
                                      const ferry::StopToken& /*stop*/) override {
    return nullptr;
  }
};

// It runs before `main`, whose file stays as it was released.
[[maybe_unused]] const bool knows_urls = []() noexcept {
  check(ferry::is_url("s3://bucket/key") && !ferry::is_url("./s3://bucket/key"));
  check(Nothing().location_of("name").empty());
  check(throws(ferry::ErrorCode::Io, [] {
    return ferry::Checkpoint::open("absent", {.file_system = std::make_shared<Nothing>()})
        .location();
  }));
  const ferry::ReadStats stats{.fetched_bytes = 3, .requests = 2, .retries = 1};
  check(to_string(stats).find("3 bytes fetched in 2 requests") != std::string::npos);
  return true;
}();

}  // namespace
}  // namespace public_names
