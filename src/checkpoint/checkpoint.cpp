#include <ferry/checkpoint.hpp>

#include "checkpoint/catalog.hpp"
#include "checkpoint/load.hpp"
#include "checkpoint/selection.hpp"
#include "runtime/internal.hpp"

namespace ferry {

using namespace detail;

const std::shared_ptr<const Catalog>& Internal::catalog(const Checkpoint& checkpoint) {
  alive(checkpoint.catalog_, "Checkpoint");
  return checkpoint.catalog_;
}

Checkpoint Checkpoint::open(const std::filesystem::path& path) {
  return Checkpoint(Catalog::open(path));
}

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

const std::vector<std::filesystem::path>& Checkpoint::files() const {
  return Internal::catalog(*this)->paths;
}

ReadStats Checkpoint::read_stats() const {
  ReadStats stats;
  for (const auto& file : Internal::catalog(*this)->files) file->add_to(stats);
  return stats;
}

Checkpoint::Arrays Checkpoint::load(const Stream& stream, const LoadOptions& options) const {
  return load_arrays(Internal::catalog(*this), stream, options);
}

Event Checkpoint::load_into(std::string_view name, const BufferView& dst, const Stream& stream,
                            const LoadOptions& options) const {
  return load_into({{std::string(name), dst}}, stream, options);
}

Event Checkpoint::load_into(const NamedViews& dsts, const Stream& stream,
                            const LoadOptions& options) const {
  return load_views(Internal::catalog(*this), dsts, stream, options);
}

std::string to_string(const Slice& slice) {
  const auto text = [](std::optional<std::int64_t> end) { return end ? concat(*end) : ""; };
  const std::string range = concat(text(slice.start), ':', text(slice.stop), ':', slice.step);
  return concat("Slice(", slice.index ? text(slice.index) : range, " on axis ", slice.axis, ')');
}

std::string to_string(const LoadOptions& options) {
  return concat("LoadOptions(", options.names ? concat(options.names->size()) : "all", " tensors, ",
                options.dtype ? to_string(*options.dtype) : "as stored", ", ",
                options.slices.size(), " slices, ", options.read, ')');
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
  return concat("ReadStats(", stats.buffered_bytes, " bytes buffered, ", stats.direct_bytes,
                " direct, ", stats.mapped_bytes, " mapped; ", stats.direct_fallbacks,
                " files refused direct I/O)");
}

std::string to_string(const Checkpoint& checkpoint) {
  return describe("Checkpoint", [&] {
    return concat(quote(Internal::catalog(checkpoint)->path.string()), ", ",
                  checkpoint.tensors().size(), " tensors");
  });
}

}  // namespace ferry
