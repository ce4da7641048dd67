#include "checkpoint/publisher.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoint/safetensors.hpp"
#include "checkpoint/shard_name.hpp"

namespace ferry::detail {
namespace {

namespace fs = std::filesystem;

/// An index that is not valid names nothing that anyone could load.
std::set<std::string> shards_in_use(const fs::path& index_path) {
  if (std::error_code absent; !fs::exists(index_path, absent)) return {};
  try {
    const std::optional<Index> index = read_index(File(index_path));
    if (index) return {index->shards.begin(), index->shards.end()};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::BadFormat) throw;
  }
  return {};
}

fs::path replaceable(fs::path target) {
  if (std::error_code absent; fs::exists(target, absent) && !fs::is_regular_file(target)) {
    fail_on(target, ErrorCode::Io, "not a regular file, so it is not replaced");
  }
  return target;
}

}  // namespace

Publisher::Publisher(fs::path target, std::size_t file_count, bool indexed)
    : target_(replaceable(std::move(target))),
      index_path_(target_.native() + std::string(index_suffix)),
      partial_path_(hidden(".partial")),
      lock_(hidden(".lock")) {
  if (!lock_) fail_to("create files beside it", target_);
  old_shards_ = shards_in_use(index_path_);
  if (indexed || file_count > 1 || old_shards_.contains(target_.filename()))
    name_shards(file_count);
}

Publisher::~Publisher() {
  for (const fs::path& path : uncommitted_) ::unlink(path.c_str());
  ::unlink(partial_path_.c_str());
}

void Publisher::name_shards(std::size_t file_count) {
  std::string stem = target_.filename();
  if (stem.ends_with(safetensors_extension)) stem = target_.stem();

  const auto is_in_use = [this](const std::string& name) { return old_shards_.contains(name); };
  for (std::size_t version = 1; new_shards_.empty(); ++version) {
    ShardName name{stem, 1, file_count,
                   concat(version > 1 ? concat(".v", version) : "", safetensors_extension)};
    for (; name.number <= file_count; ++name.number) new_shards_.push_back(name.text());
    if (std::ranges::any_of(new_shards_, is_in_use)) new_shards_.clear();
  }
}

void Publisher::write(Contents contents) {
  write_hidden(contents);
  if (new_shards_.empty()) return;
  uncommitted_.reserve(new_shards_.size());
  fs::path shard = beside(new_shards_[uncommitted_.size()]);
  reveal_as(shard);
  uncommitted_.push_back(std::move(shard));
}

void Publisher::commit(Index index, std::size_t total_size) {
  if (new_shards_.empty()) {
    reveal_as(target_);
    if (!old_shards_.empty()) flush_folder();
    if (::unlink(index_path_.c_str()) != 0 && errno != ENOENT) fail_to("remove", index_path_);
  } else {
    index.shards = new_shards_;
    const std::string json = format_index(index, total_size);
    write_hidden([&](const Descriptor& file) { file.write(0, std::as_bytes(std::span(json))); });
    flush_folder();
    reveal_as(index_path_);
    uncommitted_.clear();
  }
  flush_folder();

  // What cannot be removed wastes room, and does no other harm.
  if (!new_shards_.empty()) ::unlink(target_.c_str());
  for (const std::string& name : old_shards_) {
    if (name.ends_with(safetensors_extension)) ::unlink(beside(name).c_str());
  }
}

void Publisher::write_hidden(Contents contents) const {
  ::unlink(partial_path_.c_str());
  // A checkpoint that was private stays so.
  struct stat old{};
  const bool replaces =
      ::stat(index_path_.c_str(), &old) == 0 || ::stat(target_.c_str(), &old) == 0;
  const Descriptor file = Descriptor::try_open(partial_path_, O_WRONLY | O_CREAT | O_EXCL,
                                               replaces ? old.st_mode & 0666U : 0666U);
  if (!file) fail_to("create files beside it", target_);
  contents(file);
  file.flush();
}

void Publisher::reveal_as(const fs::path& path) const {
  if (std::rename(partial_path_.c_str(), path.c_str()) != 0) fail_to("create or replace", path);
}

void Publisher::flush_folder() const {
  // A folder that may be written but not read cannot be flushed.
  if (const Descriptor folder = Descriptor::try_open(beside("."), O_RDONLY)) folder.flush();
}

fs::path Publisher::beside(const std::string& name) const { return target_.parent_path() / name; }

fs::path Publisher::hidden(const char* suffix) const {
  return beside('.' + target_.filename().native() + suffix);
}

}  // namespace ferry::detail
