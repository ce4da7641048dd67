#include "checkpoint/catalog.hpp"

#include <algorithm>
#include <cerrno>
#include <iterator>

#include <fcntl.h>

#include "base/checked.hpp"
#include "checkpoint/locate.hpp"
#include "formats/format.hpp"
#include "formats/index.hpp"
#include "formats/shard_name.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

void add(Catalog& catalog, std::unique_ptr<File> file, Header header) {
  if (file->local() && !header.tensors.empty())
    file->local()->sample_at(header.tensors.front().offset);
  for (TensorInfo& tensor : header.tensors) tensor.file = catalog.files.size();
  auto& tensors = catalog.contents.tensors;
  if (tensors.empty()) {
    tensors = std::move(header.tensors);
  } else {
    std::ranges::move(header.tensors, std::back_inserter(tensors));
  }
  catalog.contents.metadata.merge(header.metadata);
  catalog.paths.push_back(file->path());
  catalog.files.push_back(std::move(file));
}

std::string name_of_file(const Catalog& catalog, const TensorInfo& tensor) {
  return quote(catalog.paths[tensor.file].filename().string());
}

void list_names(Catalog& catalog) {
  catalog.by_name = NameTable(catalog.contents.tensors);
  const auto twins = catalog.by_name.twins();
  if (!twins) return;
  const auto [first, second] = *twins;
  fail_on(catalog.path, ErrorCode::BadFormat, "tensor ", quote(first->name), " appears twice",
          first->file == second->file ? ""
                                      : concat(": in ", name_of_file(catalog, *first), " and in ",
                                               name_of_file(catalog, *second)));
}

/// Shards are looked up beside the path as given, which may be a link to somewhere else.
std::unique_ptr<File> open_shard(const Catalog& catalog, const FileStore& store,
                                 const std::string& name) {
  if (auto shard = store.try_open(catalog.path.parent_path() / name)) return shard;
  fail_as_missing(catalog.path, "the shard ", quote(name),
                  " is missing; download it into the same folder");
}

void check_against(const Index& index, const Catalog& catalog) {
  const auto refuse = [&](const std::string& tensor, const auto&... reason) {
    fail_on(catalog.path, ErrorCode::BadFormat, "tensor ", quote(tensor), reason...,
            "; the files come from different versions, so download them all again");
  };
  for (const auto& [name, shard] : index.shard_of) {
    const TensorInfo* found = catalog.by_name.find(name);
    if (found && found->file == shard) continue;
    refuse(name, " should be in ", quote(index.shards[shard]), " but is ",
           found ? "in " + name_of_file(catalog, *found) : "not there");
  }
  if (index.shard_of.size() == catalog.contents.tensors.size()) return;
  for (const TensorInfo& tensor : catalog.contents.tensors) {
    if (index.shard_of.contains(tensor.name)) continue;
    refuse(tensor.name, " is in ", name_of_file(catalog, tensor), " but not in this index");
  }
}

void add_indexed(Catalog& catalog, const FileStore& store, const Index& index) {
  for (const std::string& name : index.shards) {
    auto file = open_shard(catalog, store, name);
    Header header = read_safetensors_header(*file);
    add(catalog, std::move(file), std::move(header));
  }
  list_names(catalog);
  check_against(index, catalog);
}

std::string_view value_of(const Header& header, std::string_view key, std::string_view absent) {
  const auto found = header.metadata.find(key);
  return found == header.metadata.end() ? absent : found->second;
}

/// Writers give the alignment in the first part only, and some of them pad the others to it all the
/// same. Such a part is longer than the default alignment makes it.
void check_alignment(const Catalog& catalog, const File& part, const Header& header) {
  const std::string_view first = value_of(catalog.contents, "general.alignment", "");
  if (first.empty() || header.tensors.empty() || header.metadata.contains("general.alignment"))
    return;
  const TensorInfo& last = header.tensors.back();
  if (part.size() <= round_up(last.offset + last.nbytes, default_gguf_alignment)) return;
  fail_on(part.path(), ErrorCode::BadFormat, "it is padded as if to the first part's alignment, ",
          first, ", but does not say so; write the model as one file");
}

/// `given` is the part that was opened, whichever it is.
void add_splits(Catalog& catalog, const FileStore& store, std::unique_ptr<File> given,
                Header given_header) {
  const std::string count(value_of(given_header, "split.count", ""));
  std::optional<ShardName> name = ShardName::parse(catalog.path.filename().string());
  if (!name || std::to_string(name->count) != count) {
    fail_on(catalog.path, ErrorCode::BadFormat, "this is one of ", quote(count),
            " parts of a model, but its name does not lead to the others; name them as in "
            "NAME-00001-of-00003.gguf");
  }
  for (name->number = 1; name->number <= name->count; ++name->number) {
    const bool is_given = name->text() == catalog.path.filename();
    auto file = is_given ? std::exchange(given, nullptr) : open_shard(catalog, store, name->text());
    Header header = is_given ? std::exchange(given_header, {}) : read_gguf_header(*file);
    const std::string_view number = value_of(header, "split.no", "");
    const std::string_view parts = value_of(header, "split.count", "");
    if (number != std::to_string(name->number - 1) || parts != count) {
      fail_on(file->path(), ErrorCode::BadFormat, "its name makes it part ", name->number, " of ",
              count, ", but its split.no, counted from 0, is ", quote(number),
              " and its split.count ", quote(parts));
    }
    check_alignment(catalog, *file, header);
    add(catalog, std::move(file), std::move(header));
  }
  const std::string found = std::to_string(catalog.contents.tensors.size());
  const std::string_view expected = value_of(catalog.contents, "split.tensors.count", found);
  if (expected == found) return;
  fail_on(catalog.path, ErrorCode::BadFormat, "the parts should have ", quote(expected),
          " tensors but have ", found, "; download them all again");
}

}  // namespace

// A save changes none of the shards that an index names until it has replaced or removed the index.
// So they are those of one save if the index is still in place once they are all open.
std::shared_ptr<Catalog> Catalog::open(const fs::path& given, const OpenOptions& options) {
  const FileStore store(options.file_system, options.stop);
  const auto locate = [&] { return locate_checkpoint(store, given, options); };
  if (!store.is_local()) return std::make_shared<Catalog>(store.open(locate()), store);

  constexpr int most_tries = 100;
  for (int tries = 0; tries < most_tries; ++tries) {
    const fs::path path = locate();
    const Descriptor located = Descriptor::try_open(path, O_RDONLY | O_NONBLOCK);
    const bool was_absent = !located && errno == ENOENT;
    const auto was_replaced = [&] {
      std::error_code absent;
      return located ? !located.is_at(path) : was_absent && fs::exists(locate(), absent);
    };
    try {
      auto catalog = std::make_shared<Catalog>(store.open(path), store);
      const bool is_one_file = catalog->paths.size() == 1 && catalog->paths.front() == path;
      if (is_one_file || located.is_at(path)) return catalog;
    } catch (const Error&) {
      if (!was_replaced()) throw;
    }
  }
  fail_on(given, ErrorCode::Io, "replaced ", most_tries,
          " times in a row while it was being opened; open it between saves");
}

Catalog::Catalog(std::unique_ptr<File> first, const FileStore& store) : path(first->path()) {
  if (std::error_code no_working_folder; first->local()) {
    local_path = fs::absolute(path, no_working_folder);
  }
  if (const std::optional<Index> index = read_index(*first)) {
    add_indexed(*this, store, *index);
    return;
  }
  const Format& format = format_of(*first);
  Header header = format.read_header(*first);
  const std::string_view parts =
      format.split_count_key.empty() ? "1" : value_of(header, format.split_count_key, "1");
  if (parts == "0" || parts == "1") {
    add(*this, std::move(first), std::move(header));
  } else {
    add_splits(*this, store, std::move(first), std::move(header));
  }
  list_names(*this);
}

const TensorInfo& Catalog::tensor(std::string_view name) const {
  if (const TensorInfo* found = by_name.find(name)) return *found;
  fail_on(path, ErrorCode::InvalidArgument, "there is no tensor named ", quote(name));
}

}  // namespace ferry::detail
