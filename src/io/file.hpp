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

/// A source with a name, which every error about it gives. Any number of threads may read it.
class File {
 public:
  /// The bytes that loads have taken from it, in each way.
  struct Counters {
    std::atomic<std::size_t> buffered = 0;
    std::atomic<std::size_t> direct = 0;
    std::atomic<std::size_t> mapped = 0;
    std::atomic<std::size_t> zero_copy = 0;
  };

  /// One of this machine. Throws `Io`.
  explicit File(const std::filesystem::path& path);
  /// `stop` is for the reads of its header.
  File(std::filesystem::path path, std::shared_ptr<Source> source, StopToken stop = {});

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  [[nodiscard]] const SourceHints& hints() const noexcept { return hints_; }
  /// Its first few thousand bytes.
  [[nodiscard]] const std::string& start() const noexcept { return start_; }
  /// Null unless it is a file of this machine.
  [[nodiscard]] LocalSource* local() const noexcept { return local_; }

  /// As `Source::read`, at any alignment.
  void read(std::span<const ReadRequest> requests, const StopToken& stop) const;
  /// For its header.
  [[nodiscard]] std::string read_text(std::uint64_t offset, std::size_t size) const;
  /// The same for many scattered parts of it, with as many reads at once as the source takes.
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

/// Calls a user's source or file system, and throws what that throws as an error about `path`.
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
