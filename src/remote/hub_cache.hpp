#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "remote/hub_location.hpp"

/// What Hugging Face's own tools keep on this machine. It is only ever read.
namespace ferry::detail {

/// Whether HF_HUB_OFFLINE forbids asking the Hub.
bool hub_is_offline();

/// HF_TOKEN, or else what `hf auth login` has stored.
std::optional<std::string> hub_token();

/// The folder that has the downloaded files of a model's commit, if there are any.
std::filesystem::path cached_snapshot(const HubLocation& model, const std::string& commit);

/// The location's path in the cache, at the commit that its revision had when it was last
/// downloaded. Throws `Io` if it never was.
std::filesystem::path find_in_hub_cache(const HubLocation& location);

}  // namespace ferry::detail
