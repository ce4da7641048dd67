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
  /// Returns host storage that maps the range `stored` of `file`. Null if the file cannot be
  /// mapped.
  std::shared_ptr<Storage> map(const File& file, Range stored);

  /// Starts to read all the ranges that `map` has returned, in the background. The reads end early
  /// if the tensors are dropped, or `stop` is requested.
  void start_read_ahead(const StopToken& stop) &&;

 private:
  std::map<const File*, std::shared_ptr<FileMapping>> mappings_;
  std::vector<std::pair<FileMapping*, Range>> given_;
};

}  // namespace ferry::detail
