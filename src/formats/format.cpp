#include "formats/format.hpp"

#include <algorithm>
#include <array>

#include "formats/gguf.hpp"
#include "formats/numpy.hpp"
#include "formats/pytorch.hpp"
#include "formats/safetensors.hpp"
#include "formats/zip.hpp"

namespace ferry::detail {
namespace {

Header read_zip_header(const File& file) {
  const std::vector<ZipMember> members = list_zip(file);
  if (auto header = read_pytorch_zip_header(file, members)) return std::move(*header);
  const auto is_array = [](const ZipMember& member) { return member.name.ends_with(".npy"); };
  if (members.empty() || std::ranges::any_of(members, is_array)) {
    return read_npz_header(file, members);
  }
  fail_on(file.path(), ErrorCode::BadFormat, "this is a zip archive of files such as ",
          quote(members.front().name), ", and neither PyTorch's nor NumPy's; unpack it first");
}

constexpr std::array known_formats{
    Format{is_gguf, read_gguf_header, "split.count"},
    Format{is_zip, read_zip_header},
    Format{is_legacy_pytorch, read_legacy_pytorch_header},
    Format{is_npy, read_npy_header},
    Format{[](std::string_view /*start*/) noexcept { return true; }, read_safetensors_header},
};

}  // namespace

const Format& format_of(const File& file) {
  return *std::ranges::find_if(known_formats,
                               [&](const Format& one) { return one.matches(file.start()); });
}

Header read_shard_header(const File& file) {
  const Format& format = format_of(file);
  return format.split_count_key.empty() ? format.read_header(file) : read_safetensors_header(file);
}

}  // namespace ferry::detail
