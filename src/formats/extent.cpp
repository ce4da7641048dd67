#include "formats/extent.hpp"

#include <algorithm>
#include <utility>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "base/layout.hpp"
#include "formats/inflated_source.hpp"
#include "formats/safetensors_dtypes.hpp"

namespace ferry::detail {
namespace {

class SwappedSource final : public Source {
 public:
  SwappedSource(Extent bytes, std::size_t width) noexcept
      : bytes_(std::move(bytes)), width_(width) {}

  std::uint64_t size() const override { return bytes_.range().size() / width_ * width_; }

  SourceHints hints() const override {
    SourceHints hints = bytes_.file().hints();
    hints.alignment = width_;
    return hints;
  }

  void read(std::span<const ReadRequest> requests, const StopToken& stop) const override {
    for (const auto& [offset, bytes] : requests) {
      const ReadRequest shifted{bytes_.range().begin + offset, bytes};
      bytes_.file().read({&shifted, 1}, stop);
      for (std::size_t at = 0; at < bytes.size(); at += width_) {
        std::ranges::reverse(bytes.subspan(at, width_));
      }
    }
  }

 private:
  const Extent bytes_;
  const std::size_t width_;
};

}  // namespace

Extent::Extent(const File& archive, const ZipMember& member) : Extent(archive, member.stored) {
  if (!member.is_deflated) return;
  use_own_file(archive.path().native() + '/' + member.name, make_inflated_source(archive, member));
}

void Extent::use_own_file(const std::filesystem::path& name, std::shared_ptr<Source> source) {
  own_file_ = std::make_shared<File>(name, std::move(source));
  file_ = own_file_.get();
  range_ = {0, file_->size()};
}

Extent Extent::part(std::uint64_t offset, std::uint64_t size) const {
  Extent part = *this;
  part.range_ = {range_.begin + offset, range_.begin + offset + size};
  if (!own_file_) part.origin_ = part.range_.begin;
  return part;
}

Extent Extent::swapped(DType dtype) const {
  const std::size_t width = element_size(dtype) / (kind_of(dtype) == DTypeKind::Complex ? 2 : 1);
  Extent swapped = *this;
  if (width > 1) swapped.use_own_file(file_->path(), std::make_shared<SwappedSource>(*this, width));
  return swapped;
}

void Extent::add_tensor(Header& header, std::string name, DType dtype, const Layout& layout) const {
  const std::string_view spelling = safetensors_name(dtype);
  TensorInfo tensor{std::move(name), dtype, std::string(spelling.empty() ? "C128" : spelling),
                    layout.shape, byte_size(layout.shape, dtype)};
  tensor.offset = origin_;
  if (tensor.nbytes > 0) {
    const std::size_t needed = byte_size({bounds("its layout", layout).end}, dtype);
    if (needed > range_.size()) {
      fail(ErrorCode::BadFormat, "it needs ", needed, " bytes but has ", range_.size());
    }
    const std::size_t first = byte_size({layout.origin}, dtype);
    if (!own_file_) tensor.offset += first;
    tensor.verbatim = !own_file_ && is_row_major(layout);
    if (!tensor.verbatim) {
      header.placements.emplace(tensor.name,
                                Placement{own_file_, range_.begin + first, layout.strides});
    }
  }
  header.tensors.push_back(std::move(tensor));
}

}  // namespace ferry::detail
