#pragma once

#include <filesystem>

#include <ferry/stop_token.hpp>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace ferry::detail {

inline constexpr const char* stopped_message = "cancelled by its stop token";

/// Throws `Cancelled` if the token asks to stop.
inline void check_not_stopped(const StopToken& stop) {
  if (stop.stop_requested()) fail(ErrorCode::Cancelled, stopped_message);
}

/// Throws `Cancelled`, with a message that begins with `path`, if the token asks to stop.
inline void check_not_stopped(const StopToken& stop, const std::filesystem::path& path) {
  if (stop.stop_requested()) fail_on(path, ErrorCode::Cancelled, stopped_message);
}

}  // namespace ferry::detail
