#pragma once

#include <cstddef>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/file_lock.hpp"
#include "base/function_ref.hpp"
#include "checkpoint/index.hpp"

namespace ferry::detail {

/// Puts a new checkpoint in the place of any old one, so that at every moment one of the two is
/// there, whole.
///
/// Each file is written under a hidden name, flushed and renamed. An index rules over the files
/// beside it, and new shards never take a name that the old index uses. So the one commit is the
/// rename of the new index, or else the removal of the old one, or else the rename of the file.
class Publisher {
 public:
  using Contents = FunctionRef<void(const Descriptor&)>;

  /// `target` is the checkpoint's name as one file. It gets an index if it has several, or if
  /// it must be `indexed`. Waits for any other save to it.
  Publisher(std::filesystem::path target, std::size_t file_count, bool indexed);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  /// Without a commit, removes what was written.
  ~Publisher();

  /// Writes each of the files in turn.
  void write(Contents contents);

  /// Has the new checkpoint replace the old. The shards of `index` are filled in here.
  void commit(Index index, std::size_t total_size);

 private:
  void name_shards(std::size_t file_count);
  void write_hidden(Contents contents) const;
  void reveal_as(const std::filesystem::path& path) const;
  void flush_folder() const;

  [[nodiscard]] std::filesystem::path beside(const std::string& name) const;
  [[nodiscard]] std::filesystem::path hidden(const char* suffix) const;

  const std::filesystem::path target_;
  const std::filesystem::path index_path_;
  const std::filesystem::path partial_path_;
  /// Saves that take turns can share `partial_path_`, so each clears up after one that was killed.
  const FileLock lock_;

  std::set<std::string> old_shards_;
  std::vector<std::string> new_shards_;  // None, for a checkpoint of one file.
  std::vector<std::filesystem::path> uncommitted_;
};

}  // namespace ferry::detail
