#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ferry/save.hpp>

#include "base/file_lock.hpp"
#include "formats/index.hpp"
#include "io/sink.hpp"

namespace ferry::detail {

/// Puts a new checkpoint in the place of any old one, so that at every moment one of the two is
/// there, whole.
///
/// Each file is written under a hidden name, flushed and renamed. An index rules over the files
/// beside it, and new shards never take a name that an index uses. So the one commit is the rename
/// of the new index, or else the removal of the old one, or else the rename of the file.
class AtomicSave {
 public:
  /// `target` is the checkpoint's name as one file. It gets an index if it has several, or if it
  /// must be `indexed`. Waits for any other save to it, unless it is asked to stop.
  AtomicSave(std::filesystem::path target, std::size_t file_count, bool indexed,
             const SaveOptions& options);
  AtomicSave(const AtomicSave&) = delete;
  AtomicSave& operator=(const AtomicSave&) = delete;
  /// Without a commit, removes what was written.
  ~AtomicSave();

  /// Whether the save may replace or remove this file, by whatever name or link it is reached.
  [[nodiscard]] bool replaces(const std::filesystem::path& file) const;
  /// What opens the new checkpoint: its index, or its one file.
  [[nodiscard]] const std::filesystem::path& path() const noexcept {
    return new_shards_.empty() ? target_ : index_path_;
  }

  /// Finishes the last file, if there is one, and begins the next.
  const Sink& next_file(std::uint64_t size);
  /// Blocks until the file that was begun last is on the disk.
  void finish_file();

  /// Has the new checkpoint replace the old, once its files are finished. The shards of `index` are
  /// filled in here.
  void commit(Index index, std::size_t total_size);

 private:
  using Names = std::set<std::string>;

  void name_shards(std::size_t file_count, const Names& of_others);
  [[nodiscard]] Names named_by_other_indexes() const;
  void clear_up_after_a_kill() const;
  void list_shards_at_stake();

  [[nodiscard]] FileSink create_partial(std::uint64_t size) const;
  void reveal_as(const std::filesystem::path& path) const;
  void flush_folder() const;

  [[nodiscard]] std::filesystem::path beside(const std::string& name) const;
  [[nodiscard]] std::filesystem::path hidden(const std::string& suffix) const;

  const std::filesystem::path target_;
  const std::filesystem::path index_path_;  // Empty if no index is to be touched.
  const bool durable_;
  const FileLock lock_;
  /// Saves that take turns share their hidden files, so each clears up after one that was killed.
  /// For one that has no lock, or cannot clear up, this is random instead of 0, and in all its
  /// names.
  std::size_t unique_ = 0;
  std::filesystem::path partial_path_;
  std::filesystem::path shard_list_path_;  // Empty until there is one.

  const Names old_shards_;
  std::vector<std::string> new_shards_;  // None, for a checkpoint of one file.
  std::optional<FileSink> partial_;
  std::vector<std::filesystem::path> uncommitted_;
};

}  // namespace ferry::detail
