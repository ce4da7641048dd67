#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ferry/checkpoint.hpp>

#include "report.hpp"

namespace ferry::cli {

/// Reads tensors back from their device and compares them with a plain read of the file, a piece at
/// a time. If a tensor was cast as it was loaded, the file's values are cast on the CPU first. A
/// tensor that the file does not hold verbatim, such as a decoded one, is compared with a second
/// load onto the CPU.
class Verifier {
 public:
  Verifier(Checkpoint checkpoint, Stream stream, bool dequantize = false);

  /// Throws, naming the tensor and the byte, if any differ.
  void check(const NamedViews& tensors);

  /// The XXH3-64 of each tensor that was read back. It is empty in a build without xxHash.
  [[nodiscard]] const Checksums& checksums() const { return checksums_; }

 private:
  std::optional<std::uint64_t> check(const std::string& name, const BufferView& loaded) const;

  Checkpoint checkpoint_;
  Stream stream_;
  bool dequantize_;
  BufferView returned_;
  BufferView stored_;
  BufferView cast_;
  Checksums checksums_;
};

}  // namespace ferry::cli
