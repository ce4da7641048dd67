#include "transfer/route.hpp"

#include <array>
#include <cstring>
#include <vector>

#include "base/checked.hpp"
#include "base/dtype.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"

namespace ferry::detail {
namespace {

using backend::Region;
using backend::Run;
using enum Route::Method;

/// Shorter runs cross a link faster once they have been packed together.
constexpr std::size_t shortest_direct_run = 1 * KiB;
constexpr std::size_t longest_tiny_run = 64;
constexpr std::size_t runs_per_command = 4096;

bool is_host(const OpenDevice& device) { return device.execution() == backend::Execution::Host; }

/// Returns the bytes from the first to the last that one side of a move touches. That side must be
/// host-visible.
std::span<std::byte> touched(const Move& move, Side side) {
  const Range reach = move.reach(side);
  return {move.place(side).storage->host() + reach.begin, reach.size()};
}

/// Sets the route's region for one side of the move. Returns false if the route's device cannot
/// address that side.
bool locate(Route& route, const Move& move, Side side) {
  const Place& place = move.place(side);
  const Storage& storage = *place.storage;
  OpenDevice& device = *route.device;
  Region& region = side == Side::Dst ? route.dst : route.src;

  if (is_host(device)
          ? storage.host_visible()
          : &storage.device() == &device || device.backend().reaches(storage.device().backend())) {
    // A device cannot address pageable memory, even if that came from the device's own pool.
    if (is_host(device) || storage.location() != MemoryLocation::Host) {
      region = storage.region(place.offset);
      return true;
    }
  }
  if (!storage.host_visible() || route.pin) return false;
  route.pin = device.pins().find(touched(move, side), side == Side::Dst);
  if (route.pin) region = route.pin->region(storage.host() + place.offset);
  return route.pin != nullptr;
}

/// Whether a pass through the host's cores would put fewer bytes, or longer runs, on the link.
bool gains_from_staging(const Move& move) {
  if (move.value || move.dst.storage->host_resident() == move.src.storage->host_resident()) {
    return false;
  }
  const bool upload = move.src.storage->host_resident();
  const std::size_t host_size = element_size((upload ? move.src : move.dst).dtype);
  const std::size_t device_size = element_size((upload ? move.dst : move.src).dtype);
  const std::size_t run = move.run_length();
  return host_size > device_size ||
         (run < move.elements() && run * host_size < shortest_direct_run);
}

/// Whether the route needs so many tiny copies that staging through the host is far quicker.
bool has_many_tiny_runs(const Move& move, const Route& route) {
  const std::size_t run = move.run_length();
  return route.method == Copy && move.elements() / run > runs_per_command &&
         run * element_size(move.dst.dtype) <= longest_tiny_run;
}

/// Copies the move's rows to memory that the device's kernels can read. Returns null if the device
/// needs no table or has no memory for one. The device then takes the rows a few at a time.
std::shared_ptr<const Storage> make_row_table(OpenDevice& device, const Move& move) {
  if (move.rows.size() <= device.description().most_rows_without_table) return nullptr;
  const std::span bytes = std::as_bytes(std::span(move.rows));
  std::shared_ptr<const Storage> table;
  attempt([&] { table = Storage::allocate_staging(device, bytes.size()); });
  if (!table || &table->device() != &device || table->address() == nullptr) return nullptr;
  std::memcpy(table->host(), bytes.data(), bytes.size());
  return table;
}

using Runs = std::span<const Run>;

void for_each_batch(const Move& move, FunctionRef<void(Runs)> visit) {
  std::vector<Run> runs;
  move.for_each_run([&](const Run& run) {
    runs.push_back(run);
    if (runs.size() < runs_per_command) return;
    visit(runs);
    runs.clear();
  });
  if (!runs.empty()) visit(runs);
}

std::byte* host_address(const Place& place) { return place.storage->host() + place.offset; }

}  // namespace

std::optional<Route> route_on(OpenDevice& device, const Move& move) {
  Route route{&device};
  const auto by = [&route](Route::Method method, bool possible) {
    route.method = method;
    return possible ? std::optional(std::move(route)) : std::nullopt;
  };
  const backend::Backend& backend = device.backend();
  const bool has_dst = locate(route, move, Side::Dst);
  if (move.value) {
    return by(Fill,
              has_dst && backend.can_fill(route.dst, move.axes, element_size(move.dst.dtype)));
  }

  const bool has_src = locate(route, move, Side::Src);
  const bool as_bytes = move.dst.dtype == move.src.dtype;
  if (has_dst && has_src) {
    const bool own =
        is_host(device) || (route.dst.owner == &backend && route.src.owner == &backend);
    if (own && !move.is_plain() && backend.can_copy(route.dst, route.src, move.geometry())) {
      route.row_table = make_row_table(device, move);
      return by(Strided, true);
    }
    return by(Copy, as_bytes);
  }
  if (has_dst) return by(Upload, as_bytes && move.src.storage->host_visible());
  return by(Download, has_src && as_bytes && move.dst.storage->host_visible());
}

std::optional<Route> best_route(const Move& move, const OpenDevice& preferred) {
  const auto owner = [](const Storage* storage) {
    return storage && !storage->host_resident() ? &storage->device() : nullptr;
  };
  std::array owners{owner(move.dst.storage), owner(move.src.storage)};
  if (owners[1] == &preferred) std::swap(owners[0], owners[1]);
  const bool on_host =
      move.dst.storage->host_visible() && (move.value || move.src.storage->host_visible());

  for (OpenDevice* device : owners) {
    if (device == nullptr || gains_from_staging(move)) continue;
    std::optional<Route> route = route_on(*device, move);
    if (!route || has_many_tiny_runs(move, *route)) continue;
    // A direct upload or download of pageable memory is used only if the host cannot make the move
    // itself, and the device has no transfer memory to stage it through.
    if (!(route->touches_host() && (on_host || device->description().transfer))) return route;
  }
  return on_host ? route_on(host_device(), move) : std::nullopt;
}

void issue(const Move& move, const Route& route, backend::Queue& queue) {
  switch (route.method) {
    case Copy:
      if (move.is_plain()) return queue.copy(route.dst, route.src, move.widest_bytes());
      return for_each_batch(move, [&](Runs runs) { queue.copy_runs(route.dst, route.src, runs); });
    case Upload:
      return for_each_batch(
          move, [&](Runs runs) { queue.upload_runs(route.dst, host_address(move.src), runs); });
    case Download:
      return for_each_batch(
          move, [&](Runs runs) { queue.download_runs(host_address(move.dst), route.src, runs); });
    case Fill:
      return queue.fill(route.dst, move.axes, move.value->bytes());
    case Strided: {
      backend::StridedCopy copy = move.geometry();
      if (route.row_table) copy.row_table = route.row_table->address();
      return queue.copy_strided(route.dst, route.src, copy);
    }
  }
}

}  // namespace ferry::detail
