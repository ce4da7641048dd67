#pragma once

#include <string>
#include <string_view>

namespace ferry::detail {

/// A file or folder of a model on the Hugging Face Hub.
struct HubLocation {
  /// Parses "OWNER/NAME[@REVISION][/PATH]". `revision` is used if the text has none. Throws
  /// `InvalidArgument`.
  static HubLocation parse(std::string_view text, const std::string& revision);

  std::string owner;
  std::string name;
  std::string revision;
  std::string path;  ///< Empty for the whole model.
};

/// Whether `revision` is a full commit hash.
bool is_commit(std::string_view revision) noexcept;

}  // namespace ferry::detail
