#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include <ferry/stop_token.hpp>

#include "checkpoint/file_mapping.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {

/// The private mappings of one zero-copy load, one for each file. Its tensors keep them alive.
class FileMappings {
 public:
  /// Host storage for those bytes of the file. Null if the file cannot be mapped.
  std::shared_ptr<Storage> map(const File& file, Range stored);

  /// Starts to read in all that `map` has given, in the background. That ends early if the tensors
  /// are dropped, or `stop` asks.
  void start_read_ahead(const StopToken& stop) &&;

 private:
  std::map<const File*, std::shared_ptr<FileMapping>> mappings_;
  std::vector<std::pair<FileMapping*, Range>> given_;
};

}  // namespace ferry::detail
