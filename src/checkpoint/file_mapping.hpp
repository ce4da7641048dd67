#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include <ferry/stop_token.hpp>

#include "base/process.hpp"
#include "io/file.hpp"

namespace ferry::detail {

/// A private, writable mapping of a whole file, which can be read in by background threads. They
/// stop when it is dropped. Any thread may use it.
class FileMapping {
 public:
  /// Null if the file cannot be mapped.
  static std::shared_ptr<FileMapping> try_map(const File& file);

  FileMapping(std::shared_ptr<std::byte> start, std::size_t size);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept;

  /// Has those bytes read in, unless they have been asked for before or `stop` asks. It only helps,
  /// so it never fails.
  void read_ahead(Range stored, const StopToken& stop) noexcept;

  /// The same, and goes on past them by as much as all such calls have asked for, within a limit.
  void read_ahead_and_beyond(Range stored) noexcept;

 private:
  class Pages;

  const std::shared_ptr<Pages> pages_;  // Its readers share them.
  const ForkStamp made_in_;
  std::atomic<std::size_t> asked_bytes_ = 0;
};

}  // namespace ferry::detail
