#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include <ferry/checkpoint.hpp>
#include <ferry/source.hpp>

#include "io/local_source.hpp"

namespace ferry::detail {

/// A `Source` with a name, which appears in every error about it. Any number of threads may read
/// it.
class File {
 public:
  /// The bytes that loads have read from the file, by method.
  struct Counters {
    std::atomic<std::size_t> buffered = 0;
    std::atomic<std::size_t> direct = 0;
    std::atomic<std::size_t> mapped = 0;
    std::atomic<std::size_t> zero_copy = 0;
  };

  /// Opens a local file. Throws `Io`.
  explicit File(const std::filesystem::path& path);
  /// `stop` applies to the reads of the header: `read_text` and `read_scattered`.
  File(std::filesystem::path path, std::shared_ptr<Source> source, StopToken stop = {});

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] const SourceHints& hints() const noexcept { return hints_; }
  /// The first 4 KiB of the file, or all of a shorter one.
  [[nodiscard]] const std::string& start() const noexcept { return start_; }
  /// Null unless the file is local.
  [[nodiscard]] LocalSource* local() const noexcept { return local_; }

  /// Like `Source::read`, but accepts any alignment.
  void read(std::span<const ReadRequest> requests, const StopToken& stop) const;
  /// Reads a part of the header. Blocks.
  [[nodiscard]] std::string read_text(std::uint64_t offset, std::size_t size) const;
  /// Reads many scattered parts of the header, in parallel if the source allows. Blocks.
  void read_scattered(std::span<const ReadRequest> requests) const;

  /// Throws `BadFormat`, because the file should have had `expected` bytes.
  [[noreturn]] void refuse_truncated(std::uint64_t expected, const char* where = "") const;

  [[nodiscard]] Counters& counters() const noexcept { return counters_; }
  void add_to(ReadStats& stats) const noexcept;

 private:
  void read_widened(const ReadRequest& request, const StopToken& stop) const;

  const std::filesystem::path path_;
  const std::shared_ptr<Source> source_;
  LocalSource* const local_;
  const StopToken opening_stop_;
  std::uint64_t size_ = 0;
  SourceHints hints_;
  std::string start_;
  mutable Counters counters_;
};

/// Calls `function`, which uses a user's source or file system. Any exception but `std::bad_alloc`
/// is rethrown as an `Error` that names `path`.
template <class Function>
auto call_storage(const std::filesystem::path& path, Function function) {
  try {
    return function();
  } catch (const Error& error) {
    fail_again(error, printable(path.native()), ": ", error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (...) {
    fail_on(path, ErrorCode::Io, current_failure()->what());
  }
}

}  // namespace ferry::detail
