#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <ferry/backend.hpp>

#include "transfer/move.hpp"

namespace ferry::detail {

class OpenDevice;

/// How one device makes a move by itself.
struct Route {
  enum class Method : std::uint8_t { Copy, Upload, Download, Fill, Strided };

  OpenDevice* device;
  Method method;
  backend::Region dst;  ///< The host's side of an upload or download has no region.
  backend::Region src;
  std::shared_ptr<const Pin> pin;            ///< Set if one side is the user's pinned memory.
  std::shared_ptr<const Storage> row_table;  ///< The move's rows, where a kernel can read them.

  /// Whether issuing the move touches host memory at once, and so must wait for earlier work to
  /// complete.
  [[nodiscard]] bool touches_host() const noexcept {
    return method == Method::Upload || method == Method::Download;
  }
};

/// Returns a route by which `device` can make `move`, however slowly, or nothing if it cannot.
std::optional<Route> route_on(OpenDevice& device, const Move& move);

/// Returns the best route, choosing `preferred` among equals. Empty if the move should be staged.
std::optional<Route> best_route(const Move& move, const OpenDevice& preferred);

/// Puts the commands for `move` on a queue of the route's device.
void issue(const Move& move, const Route& route, backend::Queue& queue);

}  // namespace ferry::detail
