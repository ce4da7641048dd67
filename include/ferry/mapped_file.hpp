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

/// A private, writable mapping of one of a checkpoint's files, for a caller that takes tensors one
/// at a time. It gives up what `ReadMode::ZeroCopy` does. Copies share the mapping, and may be used
/// from any thread.
class MappedFile {
 public:
  /// Maps `checkpoint.files()[file]`. Throws `Unsupported` if that cannot be mapped.
  MappedFile(const Checkpoint& checkpoint, std::size_t file);

  /// The whole file. It stays valid while any copy of this lives.
  [[nodiscard]] std::span<std::byte> bytes() const;
  /// The same as a view, which keeps the mapping alive but does not keep the file open.
  [[nodiscard]] BufferView view() const;

  /// Says that those bytes are about to be used. They are read in the background, and after them as
  /// many again as have been asked for so far, up to 256 MiB. Throws `Io` if the file has changed.
  void will_need(std::uint64_t offset, std::size_t size) const;

 private:
  std::shared_ptr<detail::FileMapping> mapping_;
  Checkpoint checkpoint_;
  std::size_t file_;
};

[[nodiscard]] std::string to_string(const MappedFile& file);

}  // namespace ferry

#pragma GCC visibility pop
