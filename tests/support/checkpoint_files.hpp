#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "support/support.hpp"

namespace ferry::testing {

/// A temporary folder, which the destructor removes with its contents.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Writes a file in the folder, creates any missing parent folders, and returns the file's path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

struct StoredTensor {
  std::string name;  ///< The name as it is written in the JSON header.
  std::string dtype;
  Shape shape;
  Bytes bytes;
};

/// Returns a safetensors file with exactly this header, which need not be valid.
std::string safetensors_file(std::string_view header, std::string_view data);

/// A valid file with an unpadded header, so that its data is not aligned.
std::string safetensors_file(const std::vector<StoredTensor>& tensors);

/// `count` vectors of bytes named "0", "1" and so on, each `pattern(size, its number)`.
std::vector<StoredTensor> numbered_tensors(unsigned count, std::size_t size);

}  // namespace ferry::testing
