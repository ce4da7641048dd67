#include "formats/header.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "io/file.hpp"

namespace ferry::detail {
namespace {

auto position(const TensorInfo& tensor) noexcept {
  return std::tie(tensor.offset, tensor.nbytes, tensor.name);
}

/// Sorts small keys, and then moves each tensor once.
void sort_in_place(std::vector<TensorInfo>& tensors) {
  struct Key {
    std::uint64_t offset;
    std::size_t index;
  };
  std::vector<Key> keys(tensors.size());
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = {tensors[i].offset, i};
  std::ranges::sort(keys, [&](const Key& one, const Key& other) {
    if (one.offset != other.offset) return one.offset < other.offset;
    return position(tensors[one.index]) < position(tensors[other.index]);
  });

  for (std::size_t start = 0; start < keys.size(); ++start) {
    if (keys[start].index == start) continue;
    TensorInfo displaced = std::move(tensors[start]);
    std::size_t to = start;
    for (; keys[to].index != start; to = std::exchange(keys[to].index, to)) {
      tensors[to] = std::move(tensors[keys[to].index]);
    }
    tensors[to] = std::move(displaced);
    keys[to].index = to;
  }
}

}  // namespace

void refuse_contents(const File& file, const Error& cause, std::string_view context) {
  if (cause.code() == ErrorCode::Io || cause.code() == ErrorCode::Cancelled) throw cause;
  fail_on(file.path(), ErrorCode::BadFormat, context, cause.what());
}

void sort_by_offset(const File& file, std::vector<TensorInfo>& tensors) {
  if (!std::ranges::is_sorted(tensors, {}, position)) sort_in_place(tensors);
  const auto first = std::ranges::adjacent_find(tensors, [](const auto& one, const auto& next) {
    return next.offset - one.offset < one.nbytes;
  });
  if (first == tensors.end()) return;
  const TensorInfo& second = *std::next(first);
  if (second.name == first->name) {
    fail_on(file.path(), ErrorCode::BadFormat, "tensor ", quote(second.name), " appears twice");
  }
  fail_on(file.path(), ErrorCode::BadFormat, "tensor ", quote(second.name), " at offset ",
          second.offset, " overlaps tensor ", quote(first->name), ", which ends at ",
          first->offset + first->nbytes);
}

}  // namespace ferry::detail
