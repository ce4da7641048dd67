#include "checkpoint/catalog.hpp"

#include <algorithm>
#include <cerrno>
#include <iterator>

#include <fcntl.h>

#include "base/checked.hpp"
#include "base/layout.hpp"
#include "checkpoint/locate.hpp"
#include "checkpoint/model_names.hpp"
#include "checkpoint/shards.hpp"
#include "formats/format.hpp"
#include "formats/gguf.hpp"
#include "formats/index.hpp"
#include "formats/safetensors.hpp"
#include "formats/shard_name.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

void add_file(Catalog& catalog, std::unique_ptr<File> file, Header header) {
  if (file->local() && !header.tensors.empty()) {
    file->local()->sample_at(header.tensors.front().offset);
  }
  for (TensorInfo& tensor : header.tensors) {
    tensor.file = catalog.files.size();
    if (!tensor.verbatim) {
      catalog.contents.placements.insert(header.placements.extract(tensor.name));
    }
  }
  auto& tensors = catalog.contents.tensors;
  if (tensors.empty()) {
    tensors = std::move(header.tensors);
  } else {
    std::ranges::move(header.tensors, std::back_inserter(tensors));
  }
  // The first file to give a key decides its value.
  std::erase_if(header.typed_metadata,
                [&](const auto& entry) { return catalog.contents.metadata.contains(entry.first); });
  catalog.contents.typed_metadata.merge(header.typed_metadata);
  catalog.contents.metadata.merge(header.metadata);
  std::ranges::move(header.warnings, std::back_inserter(catalog.warnings));
  catalog.paths.push_back(file->path());
  catalog.files.push_back(std::move(file));
}

std::string name_of_file(const Catalog& catalog, const TensorInfo& tensor) {
  return quote(catalog.paths[tensor.file].filename().string());
}

void build_name_table(Catalog& catalog) {
  catalog.by_name = NameTable(catalog.contents.tensors);
  const auto duplicate = catalog.by_name.find_duplicate();
  if (!duplicate) return;
  const auto [first, second] = *duplicate;
  fail_on(catalog.path, ErrorCode::BadFormat, "tensor ", quote(first->name), " appears twice",
          first->file == second->file ? ""
                                      : concat(": in ", name_of_file(catalog, *first), " and in ",
                                               name_of_file(catalog, *second)));
}

/// The index decides which shard holds each name, so a copy in another shard is ignored.
void add_indexed(Catalog& catalog, const FileStore& store, const Index& index) {
  for (auto& [file, header] : open_shards(store, catalog.path, index.shards, read_shard_header)) {
    std::vector<std::string> unlisted;
    std::erase_if(header.tensors, [&](const TensorInfo& tensor) {
      const auto listed = index.shard_of.find(tensor.name);
      if (listed == index.shard_of.end()) unlisted.push_back(tensor.name);
      return listed != index.shard_of.end() && listed->second != catalog.files.size();
    });
    if (!unlisted.empty()) {
      catalog.warnings.push_back(concat(printable(file->path().native()),
                                        ": the index does not list ", some_of(unlisted),
                                        ", which can be loaded all the same"));
    }
    add_file(catalog, std::move(file), std::move(header));
  }
  build_name_table(catalog);
  for (const auto& listed : index.shard_of) {
    if (!catalog.by_name.find(listed.first)) catalog.absent.insert(catalog.absent.end(), listed);
  }
}

std::string_view value_of(const Header& header, std::string_view key, std::string_view absent) {
  const auto found = header.metadata.find(key);
  return found == header.metadata.end() ? absent : found->second;
}

/// GGUF writers record the alignment only in the first part, yet some pad the other parts to it
/// too. Such a part would be read at wrong offsets. It shows by being longer than the default
/// alignment would make it.
void check_alignment(const Catalog& catalog, const File& part, const Header& header) {
  const std::string_view first = value_of(catalog.contents, "general.alignment", "");
  if (first.empty() || header.tensors.empty() || header.metadata.contains("general.alignment")) {
    return;
  }
  const TensorInfo& last = header.tensors.back();
  if (part.size() <= round_up(last.offset + last.nbytes, default_gguf_alignment)) return;
  fail_on(part.path(), ErrorCode::BadFormat, "it is padded as if to the first part's alignment, ",
          first, ", but does not say so; write the model as one file");
}

/// Adds all the parts of a split GGUF model. `given` is the part that was opened, which need not be
/// the first.
void add_splits(Catalog& catalog, const FileStore& store, std::unique_ptr<File> given,
                Header given_header) {
  const std::string count(value_of(given_header, "split.count", ""));
  std::optional<ShardName> name = ShardName::parse(catalog.path.filename().string());
  if (!name || std::to_string(name->count) != count || name->number - 1 >= name->count) {
    fail_on(catalog.path, ErrorCode::BadFormat, "this is one of ", quote(count),
            " parts of a model, but its name does not lead to the others; name them as in "
            "NAME-00001-of-00003.gguf");
  }
  constexpr std::size_t most_parts = 65'535;  // llama.cpp stores their number in 16 bits.
  if (name->count > most_parts) {
    fail_on(catalog.path, ErrorCode::BadFormat, "this is one of ", count,
            " parts of a model, but the limit is ", most_parts);
  }
  const std::size_t given_number = name->number;
  std::vector<std::string> others;
  for (name->number = 1; name->number <= name->count; ++name->number) {
    if (name->number != given_number) others.push_back(name->text());
  }
  std::vector<OpenShard> shards = open_shards(store, catalog.path, others, read_gguf_header);
  shards.insert(shards.begin() + as_signed(given_number - 1),
                {std::move(given), std::move(given_header)});
  for (name->number = 1; name->number <= name->count; ++name->number) {
    auto& [file, header] = shards[name->number - 1];
    const std::string_view number = value_of(header, "split.no", "");
    const std::string_view parts = value_of(header, "split.count", "");
    if (number != std::to_string(name->number - 1) || parts != count) {
      fail_on(file->path(), ErrorCode::BadFormat, "its name makes it part ", name->number, " of ",
              count, ", but its split.no, counted from 0, is ", quote(number),
              " and its split.count ", quote(parts));
    }
    check_alignment(catalog, *file, header);
    add_file(catalog, std::move(file), std::move(header));
  }
  const std::string found = std::to_string(catalog.contents.tensors.size());
  const std::string_view expected = value_of(catalog.contents, "split.tensors.count", found);
  if (expected == found) return;
  fail_on(catalog.path, ErrorCode::BadFormat, "the parts should have ", quote(expected),
          " tensors but have ", found, "; download them all again");
}

void add_unindexed(Catalog& catalog, const FileStore& store, std::unique_ptr<File> file) {
  const Format& format = format_of(*file);
  Header header = format.read_header(*file);
  const std::string_view parts =
      format.split_count_key.empty() ? "1" : value_of(header, format.split_count_key, "1");
  if (parts == "0" || parts == "1") {
    add_file(catalog, std::move(file), std::move(header));
  } else {
    add_splits(catalog, store, std::move(file), std::move(header));
  }
  build_name_table(catalog);
}

/// Warns if transformers would choose another file in the folder, since the user may then not get
/// the weights that they expect.
void warn_of_preferred_file(Catalog& catalog, const FileStore& store) {
  for (const fs::path& other : preferred_by_transformers(catalog.path)) {
    if (std::ranges::count(catalog.paths, other) > 0) continue;
    try {
      if (!store.has_file(other)) continue;
    } catch (const Error& error) {
      if (error.error_number() != EACCES) throw;
      continue;  // Some servers answer "forbidden" for any file that does not exist.
    }
    catalog.warnings.push_back(concat(printable(catalog.path.native()), ": this ",
                                      catalog.path.extension() == ".json" ? "index" : "file",
                                      " was opened, and not ", quote(other.filename().native()),
                                      " beside it; name that file to open it instead"));
  }
}

}  // namespace

// A save changes none of the shards that an index names until it has replaced or removed that
// index. So if the index is still in place once all the shards are open, they come from one save.
std::shared_ptr<Catalog> Catalog::open(const fs::path& given, const OpenOptions& options) {
  const FileStore store(options.file_system, options.stop);
  if (options.only_safetensors) return std::make_shared<Catalog>(store.open(given), store, true);
  const auto locate = [&] { return locate_checkpoint(store, given, options); };
  const auto open_at = [&](const fs::path& path) {
    auto catalog = std::make_shared<Catalog>(store.open(path), store);
    if (path != given) warn_of_preferred_file(*catalog, store);
    catalog->file_system = options.file_system;
    catalog->owns_folder = path != given || path.extension() == ".json";
    return catalog;
  };
  if (!store.is_local()) return open_at(locate());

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
      auto catalog = open_at(path);
      const bool is_one_file = catalog->paths.size() == 1 && catalog->paths.front() == path;
      if (is_one_file || located.is_at(path)) return catalog;
    } catch (const Error&) {
      if (!was_replaced()) throw;
    }
  }
  fail_on(given, ErrorCode::Io, "replaced ", most_tries,
          " times in a row while it was being opened; open it between saves");
}

Catalog::Catalog(std::unique_ptr<File> first, const FileStore& store, bool only_safetensors)
    : path(first->path()) {
  if (std::error_code no_working_folder; store.is_local()) {
    local_path = fs::absolute(path, no_working_folder);
  }
  location = store.is_local() ? local_path.native() : store.location_of(path);
  if (only_safetensors) {
    Header header = read_safetensors_header(*first);
    add_file(*this, std::move(first), std::move(header));
    build_name_table(*this);
  } else if (const std::optional<Index> index = read_index(*first)) {
    add_indexed(*this, store, *index);
  } else {
    add_unindexed(*this, store, std::move(first));
  }
  decoded = DecodedTensors(*this, only_safetensors ? nullptr : &store);
}

StoredTensor Catalog::stored(const TensorInfo& tensor) const {
  const File* holder = files[tensor.file].get();
  if (tensor.verbatim) return {holder, tensor.offset, row_major(tensor.shape)};
  const auto& [own_file, offset, strides] = contents.placements.at(tensor.name);
  return {own_file ? own_file.get() : holder, offset, {tensor.shape, strides}};
}

const TensorInfo& Catalog::tensor(std::string_view name) const {
  if (const TensorInfo* found = by_name.find(name)) return *found;
  if (const auto listed = absent.find(name); listed != absent.end()) {
    fail_on(path, ErrorCode::BadFormat, "tensor ", quote(name), " should be in ",
            quote(paths[listed->second].filename().native()), " but is not there",
            absent.size() > 1 ? concat(", and ", absent.size() - 1, " more are absent") : "",
            "; name the tensors that are needed, or download all the files again");
  }
  fail_on(path, ErrorCode::InvalidArgument, "there is no tensor named ", quote(name));
}

const File& Catalog::file(std::size_t index, Range stored) const {
  if (index >= files.size()) {
    fail_on(path, ErrorCode::OutOfRange, "there is no file ", index, " among ", files.size());
  }
  if (stored.end < stored.begin || stored.end > files[index]->size()) {
    fail_on(paths[index], ErrorCode::OutOfRange, stored.end - stored.begin, " bytes from ",
            stored.begin, " on reach past its end, at ", files[index]->size());
  }
  return *files[index];
}

}  // namespace ferry::detail
