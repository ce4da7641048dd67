#include "checkpoint/save_plan.hpp"

#include <algorithm>
#include <utility>

#include "base/checked.hpp"
#include "formats/safetensors.hpp"
#include "formats/safetensors_dtypes.hpp"
#include "formats/safetensors_json.hpp"
#include "transfer/operand.hpp"

namespace ferry::detail {
namespace {

struct Entry {
  TensorInfo info;
  std::size_t index;
};

void check_text(const char* what, std::string_view text) {
  if (!is_utf8(text)) fail(ErrorCode::InvalidArgument, what, ' ', quote(text), " is not UTF-8");
}

std::vector<TensorInfo> describe_views(const NamedViews& tensors) {
  std::vector<TensorInfo> described;
  described.reserve(tensors.size());
  for (const auto& [name, view] : tensors) {
    const std::string subject = "tensor " + quote(name);
    check_usage(subject.c_str(), "source", view, source_usage);
    const Shape shape = layout_of(subject.c_str(), view).shape;
    described.push_back({name, *view.dtype(), {}, shape});
  }
  return described;
}

Entry entry_for(const TensorInfo& tensor, std::size_t index) {
  const std::string& name = tensor.name;
  check_text("the name", name);
  if (name == safetensors_metadata_key) {
    fail(ErrorCode::InvalidArgument, "the name ", quote(name), " is reserved by the format");
  }
  const DType dtype = tensor.dtype;
  const std::string_view spelling = safetensors_name(dtype);
  if (spelling.empty()) {
    fail(ErrorCode::Unsupported, "tensor ", quote(name), ": safetensors has no ", dtype);
  }
  return {{name, dtype, std::string(spelling), tensor.shape, byte_size(tensor.shape, dtype)},
          index};
}

/// Lays out one file. `entries` must be sorted by name, and are reordered by dtype.
SavePlan::Shard lay_out(std::span<Entry> entries, const SaveOptions& options) {
  const auto rank_of = [](const Entry& entry) {
    return std::ranges::find(safetensors_dtypes, entry.info.dtype,
                             &std::pair<std::string_view, DType>::second);
  };
  if (!std::ranges::is_sorted(entries, {}, rank_of)) {
    std::ranges::sort(entries, {}, [&](const Entry& entry) {
      return std::pair(rank_of(entry), std::string_view(entry.info.name));
    });
  }
  Header header{{}, options.metadata};
  header.tensors.reserve(entries.size());
  std::uint64_t offset = 0;
  for (Entry& entry : entries) {
    entry.info.offset = offset;
    offset = checked_add("the size", offset, entry.info.nbytes);
    header.tensors.push_back(entry.info);
  }
  SavePlan::Shard shard{format_safetensors_header(header, options.keep_empty_metadata)};
  shard.file_size = shard.header.size() + offset;
  for (const auto& [info, index] : entries) {
    shard.placements.push_back({index, shard.header.size() + info.offset});
  }
  return shard;
}

}  // namespace

SavePlan::SavePlan(const NamedViews& tensors, const SaveOptions& options)
    : SavePlan(describe_views(tensors), options) {}

SavePlan::SavePlan(const std::vector<TensorInfo>& tensors, const SaveOptions& options) {
  if (options.max_shard_size == 0) fail(ErrorCode::InvalidArgument, "max_shard_size is 0");
  if (options.max_shard_size && options.only_this_file) {
    fail(ErrorCode::InvalidArgument, "one file cannot have a max_shard_size");
  }
  for (const auto& [key, value] : options.metadata) {
    check_text("the metadata's key", key);
    check_text("the metadata's value", value);
  }
  std::vector<Entry> entries;
  entries.reserve(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) entries.push_back(entry_for(tensors[i], i));
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::string_view(entry.info.name); });

  auto next = entries.begin();
  do {
    const auto first = next;
    for (std::size_t size = 0; next != entries.end(); ++next) {
      const TensorInfo& info = next->info;
      const bool is_shard_empty = size == 0;
      size = checked_add("the size", size, info.nbytes);
      if (!is_shard_empty && size > options.max_shard_size.value_or(size)) break;
      const std::size_t listed = index.shard_of.size();
      index.shard_of.emplace_hint(index.shard_of.end(), info.name, shards.size());
      if (index.shard_of.size() == listed) {
        fail(ErrorCode::InvalidArgument, "the name ", quote(info.name), " appears twice");
      }
      total_size += info.nbytes;
    }
    shards.push_back(lay_out({first, next}, options));
  } while (next != entries.end());
}

}  // namespace ferry::detail
