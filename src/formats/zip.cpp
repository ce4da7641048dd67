#include "formats/zip.hpp"

#include <algorithm>
#include <array>

#include "formats/header_reader.hpp"

namespace ferry::detail {
namespace {

constexpr std::string_view local_signature = "PK\3\4";
constexpr std::string_view entry_signature = "PK\1\2";
constexpr std::string_view end_signature = "PK\5\6";
constexpr std::string_view end64_signature = "PK\6\6";
constexpr std::string_view locator_signature = "PK\6\7";
constexpr std::size_t local_size = 30;
constexpr std::size_t entry_size = 46;
constexpr std::size_t end_size = 22;
constexpr std::size_t end64_size = 56;
constexpr std::size_t locator_size = 20;
constexpr std::size_t longest_comment = 0xFFFF;
constexpr std::uint64_t best_deflate_ratio = 1032;

template <class... Pieces>
[[noreturn]] void refuse_zip(const File& archive, const Pieces&... reason) {
  fail_on(archive.path(), ErrorCode::BadFormat, reason...);
}

std::uint64_t field_at(std::string_view record, std::size_t offset, std::size_t size) {
  return little_endian(record.substr(offset, size));
}

struct Directory {
  std::uint64_t entries;
  std::uint64_t size;
  std::uint64_t offset;
};

Directory find_directory(const File& archive) {
  const std::size_t length =
      std::min<std::uint64_t>(archive.size(), locator_size + end_size + longest_comment);
  const std::string tail = archive.read_text(archive.size() - length, length);
  const std::size_t at =
      length < end_size ? std::string::npos : tail.rfind(end_signature, length - end_size);
  if (at == std::string::npos) {
    refuse_zip(archive, "a zip archive that is truncated before its directory; the download or ",
               "copy was cut short, so fetch it again");
  }
  const std::string_view end = std::string_view(tail).substr(at);
  if (at < locator_size || tail.compare(at - locator_size, 4, locator_signature) != 0) {
    return {field_at(end, 10, 2), field_at(end, 12, 4), field_at(end, 16, 4)};
  }
  const std::uint64_t offset = field_at(tail, at - locator_size + 8, 8);
  const bool fits = offset < archive.size() && archive.size() - offset >= end64_size;
  const std::string end64 = fits ? archive.read_text(offset, end64_size) : "";
  if (!end64.starts_with(end64_signature)) refuse_zip(archive, "its zip64 record is missing");
  return {field_at(end64, 32, 8), field_at(end64, 40, 8), field_at(end64, 48, 8)};
}

/// Replaces each of `fields` that is all ones by its 64-bit value from the zip64 extra field, which
/// lists them in the same order.
void read_zip64_fields(std::string_view extra, std::array<std::uint64_t*, 3> fields) {
  for (; extra.size() >= 4;
       extra.remove_prefix(std::min<std::size_t>(extra.size(), 4 + field_at(extra, 2, 2)))) {
    if (field_at(extra, 0, 2) != 1) continue;
    std::string_view values = extra.substr(4, field_at(extra, 2, 2));
    for (std::uint64_t* field : fields) {
      if (*field != UINT32_MAX || values.size() < 8) continue;
      *field = field_at(values, 0, 8);
      values.remove_prefix(8);
    }
  }
}

/// Reads one entry of the directory. The member's `stored` range still starts at its local header,
/// until `skip_local_headers` moves it.
ZipMember read_zip_entry(HeaderReader& reader, std::uint64_t end_of_members) {
  const std::string entry(reader.take(entry_size));
  if (!entry.starts_with(entry_signature)) reader.refuse("the zip directory is damaged");
  const std::uint64_t method = field_at(entry, 10, 2);
  ZipMember member{.name = std::string(reader.take(field_at(entry, 28, 2))),
                   .size = field_at(entry, 24, 4),
                   .crc = static_cast<std::uint32_t>(field_at(entry, 16, 4)),
                   .is_deflated = method == 8};
  std::uint64_t stored_size = field_at(entry, 20, 4);
  std::uint64_t offset = field_at(entry, 42, 4);
  read_zip64_fields(reader.take(field_at(entry, 30, 2)), {&member.size, &stored_size, &offset});
  reader.take(field_at(entry, 32, 2));

  const auto refuse = [&](const auto&... reason) {
    reader.refuse("the member ", quote(member.name), reason...);
  };
  if ((field_at(entry, 8, 2) & 1U) != 0) refuse(" is encrypted");
  if (method != 0 && !member.is_deflated) {
    refuse(" is compressed by method ", method, ", but only deflate can be read");
  }
  if (offset > end_of_members || stored_size > end_of_members - offset ||
      end_of_members - offset - stored_size < local_size) {
    refuse(" lies outside the archive");
  }
  if (member.is_deflated ? member.size / best_deflate_ratio > stored_size
                         : member.size != stored_size) {
    refuse(" cannot have ", member.size, " bytes in ", stored_size);
  }
  member.stored = {offset, offset + stored_size};
  return member;
}

/// Moves each member's range past its local header. The directory does not give that header's
/// length, so each must be read.
void skip_local_headers(const File& archive, std::vector<ZipMember>& members,
                        std::uint64_t end_of_members) {
  std::string headers(members.size() * local_size, '\0');
  std::vector<ReadRequest> requests;
  for (const ZipMember& member : members) {
    const auto header = std::span(headers).subspan(requests.size() * local_size, local_size);
    requests.push_back({member.stored.begin, std::as_writable_bytes(header)});
  }
  archive.read_scattered(requests);

  for (std::size_t i = 0; i < members.size(); ++i) {
    const auto header = std::string_view(headers).substr(i * local_size, local_size);
    const std::uint64_t length = local_size + field_at(header, 26, 2) + field_at(header, 28, 2);
    Range& stored = members[i].stored;
    stored = {stored.begin + length, stored.end + length};
    const std::uint64_t next =
        i + 1 < members.size() ? members[i + 1].stored.begin : end_of_members;
    if (header.starts_with(local_signature) && stored.end <= next) continue;
    refuse_zip(archive, "the member ", quote(members[i].name),
               " is not where the zip directory says, or overlaps the next");
  }
}

}  // namespace

bool is_zip(std::string_view start) noexcept {
  // The length of a safetensors header may look like a signature.
  return (start.starts_with(local_signature) || start.starts_with(end_signature)) &&
         (start.size() <= 8 || start[8] != '{');
}

std::vector<ZipMember> list_zip(const File& archive) {
  const auto [entries, size, offset] = find_directory(archive);
  if (entries > most_zip_members) {
    refuse_zip(archive, "it has ", entries, " members, above the limit of ", most_zip_members);
  }
  if (offset > archive.size() || size > archive.size() - offset) {
    refuse_zip(archive, "the zip directory lies outside the file");
  }
  HeaderReader reader(archive, {offset, offset + size}, "the zip directory");
  std::vector<ZipMember> members;
  for (std::uint64_t i = 0; i < entries; ++i) {
    ZipMember member = read_zip_entry(reader, offset);
    if (!member.name.ends_with('/')) members.push_back(std::move(member));
  }
  if (reader.position() != offset + size) {
    refuse_zip(archive, "the zip directory has more than the ", entries, " members that it counts");
  }
  std::ranges::sort(members, {}, [](const ZipMember& member) { return member.stored.begin; });
  skip_local_headers(archive, members, offset);
  return members;
}

}  // namespace ferry::detail
