#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <ferry/save.hpp>

#include "base/file_lock.hpp"
#include "formats/index.hpp"
#include "io/sink.hpp"

namespace ferry::detail {

/// Replaces a checkpoint atomically: at every moment, either the old or the new one is complete on
/// disk.
///
/// Each file is written under a hidden name, flushed and renamed, and new shards never take a name
/// that an index uses. So a single step commits the save: renaming the new index or the single
/// file. Where one of these two replaces the other, readers of the folder prefer the index and
/// readers of `target` prefer the file, so the save ends by removing the old one.
class AtomicSave {
 public:
  /// `target` is the path that the checkpoint would have as a single file. An index is written if
  /// there are several files, or if `indexed` is set. Blocks until any other save to `target` has
  /// ended, or until `options.stop` is requested.
  AtomicSave(std::filesystem::path target, std::size_t file_count, bool indexed,
             const SaveOptions& options);
  AtomicSave(const AtomicSave&) = delete;
  AtomicSave& operator=(const AtomicSave&) = delete;
  /// Removes the files that were written, unless `commit` has succeeded.
  ~AtomicSave();

  /// Returns the first of `files` that the save may replace or remove, by whatever name or link it
  /// is reached. Null if there is none.
  [[nodiscard]] const std::filesystem::path* first_replaced(
      std::span<const std::filesystem::path> files) const;

  /// The path to open the new checkpoint by: its index, or its only file.
  [[nodiscard]] const std::filesystem::path& path() const noexcept {
    return new_shards_.empty() ? target_ : index_path_;
  }

  /// Finishes the previous file, if any, and creates the next. The sink is valid until the next
  /// call.
  const Sink& next_file(std::uint64_t size);
  /// Flushes the file that `next_file` last created. Blocks until it is on disk.
  void finish_file();

  /// Replaces the old checkpoint with the new one. Call `finish_file` first. The shard names in
  /// `index` are filled in here.
  void commit(Index index, std::size_t total_size);

 private:
  using Names = std::set<std::string>;

  void name_shards(std::size_t file_count, const Names& used_by_other_indexes);
  [[nodiscard]] Names named_by_other_indexes() const;
  void remove_shards_of_killed_save() const;
  void write_shard_list();

  [[nodiscard]] Descriptor create_partial() const;
  void rename_partial_to(const std::filesystem::path& path) const;
  void remove_replaced(const std::filesystem::path& old) const;
  void flush_folder() const;

  [[nodiscard]] std::filesystem::path beside(const std::string& name) const;
  [[nodiscard]] std::filesystem::path hidden_path(const std::string& suffix) const;

  const std::filesystem::path target_;
  const std::filesystem::path index_path_;  // Empty if no index is to be touched.
  const bool durable_;
  const FileLock lock_;
  /// Normally 0: saves that hold the lock use the same hidden names, so each can clean up after a
  /// killed one. A save that has no lock, or cannot remove those files, puts this random number in
  /// its file names instead.
  std::size_t random_id_ = 0;
  std::filesystem::path partial_path_;
  std::filesystem::path shard_list_path_;  // Empty until the list has been written.

  const Names old_shards_;
  std::vector<std::string> new_shards_;  // Empty if the checkpoint is a single file.
  std::optional<FileSink> partial_;
  // Shards that have their final names, but are in no index yet.
  std::vector<std::filesystem::path> uncommitted_;
};

}  // namespace ferry::detail
