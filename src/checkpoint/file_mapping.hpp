#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include <ferry/stop_token.hpp>

#include "base/process.hpp"
#include "io/file.hpp"

namespace ferry::detail {

/// A private, writable mapping of a whole file. Background threads can read its pages ahead of use,
/// and stop when the mapping is destroyed. Thread-safe.
class FileMapping {
 public:
  /// Null if the file cannot be mapped.
  static std::shared_ptr<FileMapping> try_map(const File& file);

  FileMapping(std::shared_ptr<std::byte> start, std::size_t size);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept;

  /// Starts to read the range `stored` in the background, skipping what was requested before, until
  /// `stop` is requested. This is only a hint, so errors are ignored.
  void read_ahead(Range stored, const StopToken& stop) noexcept;

  /// Like `read_ahead`, but also reads past the range by the total size of all such calls so far,
  /// up to a limit.
  void read_ahead_and_beyond(Range stored) noexcept;

 private:
  class Pages;

  const std::shared_ptr<Pages> pages_;  // Shared with the background threads.
  const ForkStamp fork_stamp_;
  std::atomic<std::size_t> asked_bytes_ = 0;
};

}  // namespace ferry::detail
