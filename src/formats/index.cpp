#include "formats/index.hpp"

#include <algorithm>

#include "formats/diagnosis.hpp"
#include "formats/header.hpp"
#include "formats/json_reader.hpp"
#include "formats/json_text.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

std::string checked_shard_name(const std::string& name) {
  const fs::path path(name);
  if (name.find('\0') != std::string::npos || !path.has_filename() || path.is_absolute() ||
      std::ranges::count(path, fs::path("..")) > 0) {
    fail(ErrorCode::BadFormat, "the shard ", quote(name),
         " is not a file within the index's folder");
  }
  return path.lexically_normal();
}

class IndexBuilder final : public JsonReader {
 public:
  IndexBuilder() noexcept : JsonReader("the index") {}

  /// Empty if there was no weight map.
  std::optional<Index> take() && {
    if (!has_map_) return std::nullopt;
    // Shards were numbered in the order of their first mention. Renumber them by name.
    std::vector<std::size_t> places(numbers_.size());
    for (const auto& [name, number] : numbers_) {
      places[number] = index_.shards.size();
      index_.shards.push_back(name);
    }
    for (auto& [name, shard] : index_.shard_of) shard = places[shard];
    return std::move(index_);
  }

  bool string(std::string& value) override {
    if (!in_map_ || depth() != 2) return skip("a string");
    const auto shard = numbers_.try_emplace(checked_shard_name(value), numbers_.size()).first;
    if (!index_.shard_of.emplace(tensor_, shard->second).second) {
      fail(ErrorCode::BadFormat, "tensor ", quote(tensor_), " appears twice in the weight_map");
    }
    return true;
  }

  bool key(std::string& text) override {
    if (depth() == 1) {
      in_map_ = text == "weight_map";
      if (in_map_ && std::exchange(has_map_, true)) {
        fail(ErrorCode::BadFormat, "the weight_map appears twice");
      }
    }
    tensor_ = std::move(text);
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    return (depth() == 1 || skip("an object")) && descend();
  }
  bool start_array(std::size_t /*size*/) override { return skip("a list") && descend(); }

 private:
  bool skip(const std::string& found) const override {
    if (!in_map_) return true;
    if (depth() == 1) fail(ErrorCode::BadFormat, "the weight_map must be an object, not ", found);
    fail(ErrorCode::BadFormat, "tensor ", quote(tensor_), ": its shard must be a file's name, not ",
         found);
  }

  Index index_;
  std::map<std::string, std::size_t> numbers_;  // From a shard's name to its number.
  bool has_map_ = false;
  bool in_map_ = false;
  std::string tensor_;
};

}  // namespace

std::optional<Index> read_index(const File& file) {
  if (!opening_text(file.start()).starts_with('{')) return std::nullopt;
  if (file.size() > largest_header) {
    fail_on(file.path(), ErrorCode::BadFormat, "the JSON has ", file.size(),
            " bytes, above an index's limit of ", largest_header);
  }
  std::string json = file.read_text(0, file.size());
  replace_non_finite_numbers(json);
  IndexBuilder builder;
  try {
    builder.parse(json);
  } catch (const Error& error) {
    fail_on(file.path(), ErrorCode::BadFormat, error.what(),
            "; if it was not edited, the download failed or is truncated, so fetch it again");
  }
  std::optional<Index> index = std::move(builder).take();
  if (!index && file.path().extension() == ".json" &&
      file.path().filename().native().find("index.") == std::string::npos) {
    fail_on(file.path(), ErrorCode::BadFormat,
            "this JSON is no index of shards; name the model's folder instead");
  }
  if (!index) {
    fail_on(file.path(), ErrorCode::BadFormat,
            "this is JSON with no weight_map, such as a server's error, and no checkpoint; if it "
            "should be one, the download failed, so fetch it again");
  }
  if (index->shards.empty()) fail_on(file.path(), ErrorCode::BadFormat, "the weight_map is empty");
  return index;
}

std::string format_index(const Index& index, std::size_t total_size) {
  std::string json = concat("{\n  \"metadata\": {\n    \"total_size\": ", total_size,
                            "\n  },\n  \"weight_map\": {");
  const char* separator = "\n    ";
  for (const auto& [name, shard] : index.shard_of) {
    json += std::exchange(separator, ",\n    ") + json_string(name) + ": ";
    json += json_string(index.shards[shard]);
  }
  return json + "\n  }\n}\n";
}

}  // namespace ferry::detail
