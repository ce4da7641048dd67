#include "formats/pytorch.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "formats/state_dict.hpp"

namespace ferry::detail {
namespace {

constexpr std::string_view pickle_name = "data.pkl";
/// The legacy format's magic number, as a pickled integer. It follows the protocol number and any
/// frame.
constexpr std::string_view legacy_magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

Pickle read_state_pickle(HeaderReader& reader) {
  return {reader, [](std::string_view global) { return is_state_dict_global(global); }};
}

/// A PyTorch zip archive. Its members are all in one folder, which may have any name.
class TorchArchive {
 public:
  TorchArchive(const File& archive, std::span<const ZipMember> members, std::string_view folder)
      : archive_(archive) {
    for (const ZipMember& member : members) {
      if (!member.name.starts_with(folder)) continue;
      if (members_.emplace(std::string_view(member.name).substr(folder.size()), &member).second) {
        continue;
      }
      fail_on(archive.path(), ErrorCode::BadFormat, "the member ", quote(member.name),
              " appears twice");
    }
  }

  Header read_header() {
    if (members_.contains("constants.pkl")) {
      fail_on(archive_.path(), ErrorCode::BadFormat, "this is a TorchScript program; load it with ",
              "torch.jit.load, and save its state_dict()");
    }
    is_big_endian_ = byte_order() == "big";
    const Extent bytes(archive_, *members_.at(pickle_name));
    HeaderReader reader(bytes.file(), bytes.range(), "the pickle");
    const Pickle pickle = read_state_pickle(reader);
    try {
      return flatten_state_dict(
          pickle.root(), [this](const StorageId& id, DType dtype) { return storage(id, dtype); });
    } catch (const Error& error) {
      refuse_contents(archive_, error);
    }
  }

 private:
  [[nodiscard]] std::string byte_order() const {
    const auto found = members_.find("byteorder");
    if (found == members_.end()) return "little";
    const Extent bytes(archive_, *found->second);
    std::string order = bytes.file().read_text(bytes.range().begin,
                                               std::min<std::uint64_t>(bytes.range().size(), 16));
    if (order == "little" || order == "big") return order;
    fail_on(archive_.path(), ErrorCode::BadFormat, "its byte order, ", quote(order),
            ", is unknown");
  }

  /// Tensors that share a storage share one extent, so that its bytes are not inflated twice.
  Extent storage(const StorageId& id, DType dtype) {
    const auto found = members_.find(std::string("data/").append(id.key.substr(0, 256)));
    if (found == members_.end()) {
      fail(ErrorCode::BadFormat, "its storage, ", quote(id.key), ", is missing");
    }
    const ZipMember& member = *found->second;
    if (member.size != id.nbytes) {
      fail(ErrorCode::BadFormat, "its storage should have ", id.nbytes, " bytes but has ",
           member.size);
    }
    const auto [entry, is_new] = extents_.try_emplace({&member, dtype}, archive_, member);
    if (is_new && is_big_endian_) entry->second = entry->second.swapped(dtype);
    return entry->second;
  }

  const File& archive_;
  std::map<std::string_view, const ZipMember*, std::less<>> members_;
  std::map<std::pair<const ZipMember*, DType>, Extent> extents_;
  bool is_big_endian_ = false;
};

/// Finds each storage's bytes, from `offset` on. A storage is a count of elements followed by the
/// elements, always little-endian.
std::map<std::string_view, Range> place_legacy_storages(const File& file, const Pickle& state,
                                                        const Pickled& keys, std::uint64_t offset) {
  std::map<std::string_view, std::uint64_t> sizes;
  for (const Pickled& object : state.objects()) {
    if (object.kind != Pickled::Kind::PersistentId) continue;
    const StorageId id(object);
    if (id.key.size() > 256 || sizes.emplace(id.key, id.nbytes).first->second != id.nbytes) {
      fail(ErrorCode::BadFormat, "the storage ", quote(id.key),
           " has two sizes, or too long a key");
    }
  }
  std::map<std::string_view, Range> storages;
  for (const Pickled* key : keys.items) {
    const auto size = sizes.find(key->text);
    if (size == sizes.end()) {
      fail(ErrorCode::BadFormat, "nothing uses the storage ", quote(key->text));
    }
    const std::uint64_t start = offset + sizeof(std::int64_t);
    offset = checked_add<std::uint64_t>("its size", start, size->second);
    if (offset > file.size()) break;
    storages.emplace(size->first, Range{start, offset});
  }
  if (offset == file.size()) return storages;
  fail(ErrorCode::BadFormat, offset > file.size() ? "truncated: expected at least " : "expected ",
       offset, " bytes but found ", file.size());
}

}  // namespace

std::optional<Header> read_pytorch_zip_header(const File& archive,
                                              std::span<const ZipMember> members) {
  for (const ZipMember& member : members) {
    const std::string_view name = member.name;
    const std::size_t folder = name.find('/') + 1;
    if (name.substr(folder) != pickle_name) continue;
    return TorchArchive(archive, members, name.substr(0, folder)).read_header();
  }
  return std::nullopt;
}

bool is_legacy_pytorch(std::string_view start) noexcept {
  return start.starts_with('\x80') &&
         start.substr(0, 24).find(legacy_magic) != std::string_view::npos;
}

Header read_legacy_pytorch_header(const File& file) {
  HeaderReader reader(file);
  for (int skipped = 0; skipped < 3; ++skipped) {
    read_state_pickle(reader);  // They describe the writer.
  }
  const Pickle state = read_state_pickle(reader);
  const Pickle keys = read_state_pickle(reader);
  try {
    const auto storages = place_legacy_storages(file, state, keys.root(), reader.position());
    return flatten_state_dict(state.root(), [&](const StorageId& id, DType /*dtype*/) {
      const auto found = storages.find(id.key);
      if (found != storages.end()) return Extent(file, found->second);
      fail(ErrorCode::BadFormat, "its storage, ", quote(id.key), ", is missing");
    });
  } catch (const Error& error) {
    refuse_contents(file, error);
  }
}

}  // namespace ferry::detail
