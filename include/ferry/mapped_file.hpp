#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <ferry/checkpoint.hpp>
#include <ferry/detail/fwd.hpp>

#pragma GCC visibility push(default)

namespace ferry {

/// A private, writable mapping of one of a checkpoint's files, for a caller that uses tensors in
/// place, one at a time. Writes do not reach the file. As with `ReadMode::ZeroCopy`, the process is
/// killed if it touches bytes that the file has lost by shrinking. Copies share the mapping, and
/// may be used from any thread.
class MappedFile {
 public:
  /// Maps `checkpoint.files()[file]`. Throws `OutOfRange` if there is no such file, and
  /// `Unsupported` if the file cannot be mapped.
  MappedFile(const Checkpoint& checkpoint, std::size_t file);

  /// Returns the whole file. The span stays valid while this object or any copy of it lives.
  [[nodiscard]] std::span<std::byte> bytes() const;
  /// Returns the whole file as a view, which keeps the mapping alive but does not keep the file
  /// open.
  [[nodiscard]] BufferView view() const;

  /// Starts to read a range of the file in the background, because it is about to be used. It also
  /// reads ahead of the range, by as many bytes as all calls so far have asked for, up to 256 MiB.
  /// Throws `OutOfRange` if the range is not in the file, and `Io` if the file has changed.
  void will_need(std::uint64_t offset, std::size_t size) const;

 private:
  std::shared_ptr<detail::FileMapping> mapping_;
  Checkpoint checkpoint_;
  std::size_t file_;
};

/// Describes the file as text, without blocking.
[[nodiscard]] std::string to_string(const MappedFile& file);

}  // namespace ferry

#pragma GCC visibility pop
