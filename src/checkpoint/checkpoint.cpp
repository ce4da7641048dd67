#include <ferry/checkpoint.hpp>

#include "checkpoint/catalog.hpp"
#include "checkpoint/load.hpp"
#include "checkpoint/model_files.hpp"
#include "checkpoint/open_url.hpp"
#include "checkpoint/selection.hpp"
#include "remote/http_client.hpp"
#include "remote/location.hpp"
#include "runtime/internal.hpp"

namespace ferry {

using namespace detail;

const std::shared_ptr<const Catalog>& Internal::catalog(const Checkpoint& checkpoint) {
  alive(checkpoint.catalog_, "Checkpoint");
  return checkpoint.catalog_;
}

Checkpoint Checkpoint::open(const std::filesystem::path& path) { return open(path, {}); }

Checkpoint Checkpoint::open(const std::filesystem::path& path, const OpenOptions& options) {
  if (!options.file_system && is_url(path)) return Checkpoint(open_url(path, options));
  if (std::error_code absent;
      !options.file_system && has_scheme(path) && !std::filesystem::exists(path, absent)) {
    refuse_scheme(path);
  }
  return Checkpoint(Catalog::open(path, options));
}

Checkpoint Checkpoint::open_source(std::shared_ptr<Source> source, const std::string& name,
                                   const OpenOptions& options) {
  /// Makes the shards of an index count as missing, so that they are not looked for on the local
  /// disk.
  struct NoFiles final : FileSystem {
    std::shared_ptr<Source> open(std::string_view /*name*/, const StopToken& /*stop*/) override {
      return nullptr;
    }
  };
  if (!source) fail(ErrorCode::InvalidArgument, "open_source: the source is null");
  return Checkpoint(std::make_shared<Catalog>(
      std::make_unique<File>(name, std::move(source), options.stop),
      FileStore(std::make_shared<NoFiles>(), {}), options.only_safetensors));
}

const std::filesystem::path& Checkpoint::path() const {
  return Internal::catalog(*this)->local_path;
}

const std::string& Checkpoint::location() const { return Internal::catalog(*this)->location; }

const std::vector<TensorInfo>& Checkpoint::tensors() const {
  return Internal::catalog(*this)->contents.tensors;
}

std::vector<TensorInfo> Checkpoint::tensors(const LoadOptions& options) const {
  std::vector<TensorInfo> selected;
  for (const Selection& selection : select(*Internal::catalog(*this), options)) {
    selected.push_back(selection.info());
  }
  return selected;
}

bool Checkpoint::contains(std::string_view name) const {
  return Internal::catalog(*this)->by_name.find(name) != nullptr;
}

const TensorInfo& Checkpoint::tensor(std::string_view name) const {
  return Internal::catalog(*this)->tensor(name);
}

const Checkpoint::Metadata& Checkpoint::metadata() const {
  return Internal::catalog(*this)->contents.metadata;
}

Checkpoint::TypedMetadata Checkpoint::typed_metadata() const {
  TypedMetadata typed = Internal::catalog(*this)->contents.typed_metadata;
  for (const auto& [key, text] : metadata()) {
    if (!typed.contains(key)) typed.emplace(key, MetadataValue{text});
  }
  return typed;
}

const std::vector<std::filesystem::path>& Checkpoint::files() const {
  return Internal::catalog(*this)->paths;
}

ReadStats Checkpoint::read_stats() const {
  ReadStats stats;
  for (const auto& file : Internal::catalog(*this)->files) file->add_to(stats);
  if (catalog_->client) catalog_->client->add_to(stats);
  return stats;
}

const std::vector<std::string>& Checkpoint::warnings() const {
  return Internal::catalog(*this)->warnings;
}

void Checkpoint::check_complete() const {
  const Catalog& catalog = *Internal::catalog(*this);
  if (!catalog.absent.empty()) static_cast<void>(catalog.tensor(catalog.absent.begin()->first));
}

void Checkpoint::read_file(std::size_t file, std::uint64_t offset, std::span<std::byte> bytes,
                           const StopToken& stop) const {
  const File& stored = Internal::catalog(*this)->file(file, {offset, offset + bytes.size()});
  const ReadRequest request{offset, bytes};
  if (!bytes.empty()) stored.read({&request, 1}, stop);
  stored.counters().buffered += bytes.size();
}

std::optional<std::string> Checkpoint::read_beside(std::string_view name,
                                                   const StopToken& stop) const {
  const Catalog& catalog = *Internal::catalog(*this);
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string_view::npos) {
    fail(ErrorCode::InvalidArgument, "read_beside: ", quote(name), " is not a file's name");
  }
  if (!catalog.file_system && catalog.local_path.empty()) return std::nullopt;
  const std::filesystem::path& opened = catalog.file_system ? catalog.path : catalog.local_path;
  const auto file = FileStore(catalog.file_system, stop).try_open(opened.parent_path() / name);
  if (!file) return std::nullopt;
  if (file->size() > largest_model_file) {
    fail_on(file->path(), ErrorCode::Io, "it has ", file->size(), " bytes, and read_beside reads ",
            largest_model_file, " at most");
  }
  return file->read_text(0, file->size());
}

Checkpoint::Arrays Checkpoint::load(const Stream& stream, const LoadOptions& options) const {
  if (!options.names) check_complete();
  return load_arrays(Internal::catalog(*this), stream, options);
}

Event Checkpoint::load_into(std::string_view name, const BufferView& dst, const Stream& stream,
                            const LoadOptions& options) const {
  return load_into({{std::string(name), dst}}, stream, options);
}

Event Checkpoint::load_into(const NamedViews& dsts, const Stream& stream,
                            const LoadOptions& options) const {
  check_options(*Internal::catalog(*this), options);
  std::vector<TensorPart> parts;
  parts.reserve(dsts.size());
  for (const auto& [name, dst] : dsts) parts.push_back({name, region_of(name, options), dst});
  return load_views(catalog_, parts, stream, options);
}

Event Checkpoint::load_parts(const std::vector<TensorPart>& parts, const Stream& stream,
                             const LoadOptions& options) const {
  check_options_for_parts(*Internal::catalog(*this), options);
  return load_views(catalog_, parts, stream, options);
}

const Array& find_tensor(const Checkpoint::Arrays& arrays, std::string_view name) {
  if (const auto found = arrays.find(name); found != arrays.end()) return found->second;
  fail(ErrorCode::InvalidArgument, "find_tensor: none of the ", arrays.size(), " tensors is named ",
       quote(name));
}

Slice Slice::shard(std::int64_t axis, std::int64_t rank, std::int64_t ranks) {
  if (rank < 0 || rank >= ranks) {
    fail(ErrorCode::OutOfRange, "shard: there is no rank ", rank, " among ", ranks);
  }
  return {.axis = axis, .rank = rank, .ranks = ranks};
}

std::string to_string(const OpenOptions& options) {
  return concat("OpenOptions(variant ", quote(options.variant), ", revision ",
                quote(options.revision), options.file_system ? ", with a file system)" : ")");
}

std::string to_string(const TensorPart& part) {
  return concat("TensorPart(", quote(part.name), ", ", part.region.size(), " slices, ", part.view,
                ')');
}

std::string to_string(const Slice& slice) {
  if (slice.ranks != 0) {
    return concat("Slice(shard ", slice.rank, " of ", slice.ranks, " on axis ", slice.axis, ')');
  }
  const auto text = [](std::optional<std::int64_t> end) { return end ? concat(*end) : ""; };
  const std::string range = concat(text(slice.start), ':', text(slice.stop), ':', slice.step);
  return concat("Slice(", slice.index ? text(slice.index) : range, " on axis ", slice.axis, ')');
}

std::string to_string(const LoadOptions& options) {
  return concat("LoadOptions(", options.names ? concat(options.names->size()) : "all", " tensors, ",
                options.dtype ? to_string(*options.dtype) : "as stored", ", ",
                options.slices.size() + options.regions.size(), " slices, ", options.read,
                options.dequantize ? ", dequantized)" : ")");
}

std::string to_string(const StopToken& token) {
  return token.stop_requested() ? "StopToken(stop requested)" : "StopToken()";
}

std::string to_string(const NamedViews& views) {
  return concat("NamedViews(", views.size(), " tensors)");
}

std::string to_string(const TensorInfo& tensor) {
  return concat("TensorInfo(", quote(tensor.name), ", ", tensor.dtype_name, tensor.shape, ", ",
                tensor.nbytes, " bytes)");
}

std::string to_string(const ReadStats& stats) {
  const std::string fetched =
      stats.requests == 0 ? ""
                          : concat("; ", stats.fetched_bytes, " bytes fetched in ", stats.requests,
                                   " requests, ", stats.retries, " retries");
  return concat("ReadStats(", stats.buffered_bytes, " bytes buffered, ", stats.direct_bytes,
                " direct, ", stats.mapped_bytes, " mapped",
                stats.zero_copy_bytes > 0 ? concat(", ", stats.zero_copy_bytes, " in place") : "",
                "; ", stats.direct_fallbacks, " files refused direct I/O", fetched, ')');
}

std::string to_string(const Checkpoint& checkpoint) {
  return describe("Checkpoint", [&] {
    return concat(quote(Internal::catalog(checkpoint)->path.string()), ", ",
                  checkpoint.tensors().size(), " tensors");
  });
}

}  // namespace ferry
