#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "remote/hub_location.hpp"

/// Reads the settings and the cache that Hugging Face's own tools keep on this machine. Nothing
/// here writes to them.
namespace ferry::detail {

/// Whether HF_HUB_OFFLINE forbids asking the Hub.
bool hub_is_offline();

/// HF_TOKEN, or else what `hf auth login` has stored.
std::optional<std::string> hub_token();

/// The cache's folder for the files of a model's commit. It need not exist.
std::filesystem::path cached_snapshot(const HubLocation& model, const std::string& commit);

/// Returns the location's path in the cache, at the commit that its revision had when it was last
/// downloaded. Throws `Io` if the revision was never downloaded.
std::filesystem::path find_in_hub_cache(const HubLocation& location);

}  // namespace ferry::detail
