#include "checkpoint/atomic_save.hpp"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <random>
#include <sstream>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.hpp"
#include "formats/safetensors.hpp"
#include "formats/shard_name.hpp"
#include "io/file_store.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

/// Returns nothing for a missing or invalid index, since nobody could load shards through it.
std::set<std::string> shards_named_by(const fs::path& index_path) {
  if (!FileStore().has_file(index_path)) return {};
  try {
    const std::optional<Index> index = read_index(File(index_path));
    if (index) return {index->shards.begin(), index->shards.end()};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::BadFormat && error.error_number() != ENOENT) throw;
  }
  return {};
}

/// A cheap test of the name and the first bytes. Parsing every JSON file in the folder, such as a
/// tokenizer's, would take longer than many saves do.
bool may_be_index(const fs::path& path) {
  if (path.extension() != ".json") return false;
  const Descriptor file = Descriptor::try_open(path, O_RDONLY | O_NONBLOCK);
  std::string start(4 * KiB, '\0');
  return file && file.try_read(0, std::as_writable_bytes(std::span(start)), start.size()) > 0 &&
         (path.filename().native().find("index") != std::string::npos ||
          start.find("weight_map") != std::string::npos);
}

/// Returns whether the path is now free. In a sticky folder, another user's file cannot be removed.
bool try_remove(const fs::path& path) { return ::unlink(path.c_str()) == 0 || errno == ENOENT; }

using FileId = std::pair<dev_t, ino_t>;

/// Identifies the file at `path`, following links. Empty if there is none.
std::optional<FileId> file_id(const fs::path& path) noexcept {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileId(status.st_dev, status.st_ino);
}

fs::path checked_target(fs::path target) {
  if (std::error_code absent; fs::exists(target, absent) && !fs::is_regular_file(target)) {
    fail_on(target, ErrorCode::Io, "not a regular file, so it is not replaced");
  }
  return target;
}

std::span<const std::byte> bytes_of_text(const std::string& text) noexcept {
  return std::as_bytes(std::span(text));
}

}  // namespace

AtomicSave::AtomicSave(fs::path target, std::size_t file_count, bool indexed,
                       const SaveOptions& options)
    : target_(checked_target(std::move(target))),
      index_path_(options.only_this_file ? "" : target_.native() + std::string(index_suffix)),
      durable_(options.flush),
      lock_(hidden_path(".lock"), options.stop),
      old_shards_(shards_named_by(index_path_)) {
  const bool owns_shards = !options.only_this_file;
  if (lock_.is_held() && owns_shards) remove_shards_of_killed_save();
  if (!lock_.is_held() || !try_remove(hidden_path(".partial")) ||
      (owns_shards && !try_remove(hidden_path(".shards")))) {
    random_id_ = std::size_t{2} + std::random_device()();
  }
  partial_path_ = hidden_path(random_id_ == 0 ? ".partial" : concat('.', random_id_, ".partial"));
  if (!indexed && file_count == 1 && !old_shards_.contains(target_.filename())) return;

  const Names used_by_other_indexes = named_by_other_indexes();
  if (used_by_other_indexes.contains(target_.filename()) && FileStore().has_file(target_)) {
    fail_on(target_, ErrorCode::InvalidArgument, "another index names this file, so shards cannot ",
            "take its place; save them under another name");
  }
  name_shards(file_count, used_by_other_indexes);
}

AtomicSave::~AtomicSave() {
  for (const fs::path& path : uncommitted_) ::unlink(path.c_str());
  ::unlink(partial_path_.c_str());
  if (!shard_list_path_.empty()) ::unlink(shard_list_path_.c_str());
}

void AtomicSave::name_shards(std::size_t file_count, const Names& used_by_other_indexes) {
  std::string stem = target_.filename();
  if (stem.ends_with(safetensors_extension)) stem = target_.stem();

  const auto is_in_use = [&](const std::string& name) {
    return old_shards_.contains(name) || used_by_other_indexes.contains(name);
  };
  for (std::size_t version = std::max<std::size_t>(random_id_, 1); new_shards_.empty(); ++version) {
    ShardName name{stem, 1, file_count,
                   concat(version > 1 ? concat(".v", version) : "", safetensors_extension)};
    for (; name.number <= file_count; ++name.number) new_shards_.push_back(name.text());
    if (std::ranges::any_of(new_shards_, is_in_use)) new_shards_.clear();
  }
}

AtomicSave::Names AtomicSave::named_by_other_indexes() const {
  Names named;
  // The folder may be writable but not listable.
  if (::access(beside(".").c_str(), R_OK) != 0) return named;
  for (const std::string& name : FileStore().list(beside("."))) {
    if (name != index_path_.filename() && may_be_index(beside(name))) {
      named.merge(shards_named_by(beside(name)));
    }
  }
  return named;
}

/// Removes the shards that a killed save listed and that no index names. Other shards without an
/// index are kept, because they may belong to a download in progress.
void AtomicSave::remove_shards_of_killed_save() const {
  if (::access(hidden_path(".shards").c_str(), R_OK) != 0) return;
  const File list(hidden_path(".shards"));
  const Names used_by_other_indexes = named_by_other_indexes();
  std::istringstream names(list.read_text(0, std::min(list.size(), largest_header)));
  for (std::string name; std::getline(names, name, '\0');) {
    const std::optional<ShardName> shard = ShardName::parse(name);
    if (shard && target_.filename().native().starts_with(shard->stem) &&
        name.ends_with(safetensors_extension) && name.find('/') == std::string::npos &&
        !old_shards_.contains(name) && !used_by_other_indexes.contains(name)) {
      ::unlink(beside(name).c_str());
    }
  }
}

/// Records the old and the new shard names in a hidden file. If this process is killed, one of the
/// two sets is left without an index, and the next save uses the list to remove it.
void AtomicSave::write_shard_list() {
  std::string names;
  for (const std::string& name : old_shards_) names += name + '\0';
  for (const std::string& name : new_shards_) names += name + '\0';
  if (names.empty() || random_id_ != 0) return;
  shard_list_path_ = hidden_path(".shards");
  const Descriptor list = Descriptor::try_open(shard_list_path_, O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (!list) fail_to("create files beside it", target_);
  list.write(0, bytes_of_text(names));
}

const fs::path* AtomicSave::first_replaced(std::span<const fs::path> files) const {
  std::set<FileId> replaced;
  const auto add = [&](const fs::path& path) {
    if (const std::optional<FileId> id = file_id(path)) replaced.insert(*id);
  };
  add(target_);
  add(index_path_);
  for (const std::string& name : old_shards_) add(beside(name));
  for (const std::string& name : new_shards_) add(beside(name));

  for (const fs::path& file : files) {
    if (const std::optional<FileId> id = file_id(file); id && replaced.contains(*id)) return &file;
  }
  return nullptr;
}

const Sink& AtomicSave::next_file(std::uint64_t size) {
  partial_ ? finish_file() : write_shard_list();
  return partial_.emplace(create_partial(), partial_path_, size, durable_);
}

void AtomicSave::finish_file() {
  partial_->flush();
  if (new_shards_.empty()) return;
  uncommitted_.reserve(new_shards_.size());
  fs::path shard = beside(new_shards_[uncommitted_.size()]);
  rename_partial_to(shard);
  uncommitted_.push_back(std::move(shard));
}

void AtomicSave::commit(Index index, std::size_t total_size) {
  Names outdated = old_shards_;
  std::erase_if(outdated, [](const auto& name) { return !name.ends_with(safetensors_extension); });
  const bool replaces_file = !new_shards_.empty() && file_id(target_);
  const Names in_use = replaces_file || !outdated.empty() ? named_by_other_indexes() : Names();

  if (new_shards_.empty()) {
    rename_partial_to(target_);
    remove_replaced(index_path_);
  } else {
    index.shards = new_shards_;
    const std::string json = format_index(index, total_size);
    const FileSink file(create_partial(), partial_path_, json.size(), durable_);
    file.write(0, bytes_of_text(json));
    file.flush();
    flush_folder();
    rename_partial_to(index_path_);
    uncommitted_.clear();
    if (!in_use.contains(target_.filename())) remove_replaced(target_);
  }
  flush_folder();

  // Errors are ignored: an outdated shard that stays only wastes space.
  outdated.erase(target_.filename());
  for (const std::string& name : outdated) {
    if (!in_use.contains(name)) ::unlink(beside(name).c_str());
  }
}

/// Removes the index that a single file replaces, or the file that an index replaces. Some paths
/// open the old checkpoint for as long as it is there.
void AtomicSave::remove_replaced(const fs::path& old) const {
  if (std::error_code absent; !fs::exists(fs::symlink_status(old, absent))) return;
  flush_folder();
  // With no lock, a later save may have removed this save's file, and put its own at `old`.
  if (file_id(path()) && !try_remove(old)) fail_to("remove", old);
}

/// The new file gets the permissions of the checkpoint that it replaces, and is never more
/// accessible than that checkpoint.
Descriptor AtomicSave::create_partial() const {
  struct stat old{};
  const bool has_old = ::stat(index_path_.c_str(), &old) == 0 || ::stat(target_.c_str(), &old) == 0;
  const mode_t mode = old.st_mode & 0666U;
  // Until the file has the old group, its group gets only the permissions that everyone had.
  const mode_t for_any_group = mode & (0606U | (mode & 06U) << 3U);
  Descriptor file = Descriptor::try_open(partial_path_, O_WRONLY | O_CREAT | O_EXCL,
                                         has_old ? for_any_group : 0666U);
  if (!file) fail_to("create files beside it", target_);
  if (has_old && ::fchown(file.number(), static_cast<uid_t>(-1), old.st_gid) == 0) {
    ::fchmod(file.number(), mode);
  }
  return file;
}

void AtomicSave::rename_partial_to(const fs::path& path) const {
  if (std::rename(partial_path_.c_str(), path.c_str()) != 0) fail_to("create or replace", path);
}

void AtomicSave::flush_folder() const {
  if (!durable_) return;
  // A folder that may be written but not read cannot be flushed.
  if (const Descriptor folder = Descriptor::try_open(beside("."), O_RDONLY)) folder.flush();
}

fs::path AtomicSave::beside(const std::string& name) const { return target_.parent_path() / name; }

/// A name that would be too long is truncated. Targets that then have the same hidden names share a
/// lock, so their saves run one at a time.
fs::path AtomicSave::hidden_path(const std::string& suffix) const {
  std::string name = '.' + target_.filename().native();
  constexpr std::size_t room_for_suffix = 20;
  if (name.size() + room_for_suffix > NAME_MAX) {
    const bool was_text = is_utf8(name);
    name.resize(NAME_MAX - room_for_suffix);
    while (was_text && !is_utf8(name)) name.pop_back();
  }
  return beside(name + suffix);
}

}  // namespace ferry::detail
