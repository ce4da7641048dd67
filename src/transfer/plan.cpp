#include "transfer/plan.hpp"

#include <algorithm>
#include <set>

#include "base/dtype.hpp"
#include "kernels/kernels.hpp"
#include "runtime/open_device.hpp"
#include "runtime/registry.hpp"
#include "runtime/storage.hpp"
#include "runtime/timeline.hpp"
#include "transfer/staging.hpp"

namespace ferry::detail {
namespace {

using backend::Execution;

constexpr std::size_t largest_tiny_plan = 64 * KiB;
constexpr std::size_t plain_speedup = 4;  // How many times faster a plain copy is than other moves.

/// Whether the host's strided kernels make the move, and it is long enough for streaming stores.
bool is_large_on_host(const Move& move, const Route& route) {
  return route.device == &host_device() && route.method == Route::Method::Strided &&
         move.widest_bytes() >= 256 * KiB;
}

}  // namespace

void Plan::add(Move move, bool may_overlap) {
  move.simplify();
  if (!may_overlap) return add_step(std::move(move));

  const Storage& source = *move.src.storage;
  BufferDescriptor temporary(move.elements() * element_size(move.src.dtype), Storage::any_usage);
  temporary.location = source.location();
  scratch_.push_back(Storage::allocate(source.device(), temporary));
  SplitMove legs = split_move(move, Side::Src, *scratch_.back(), move.src.dtype);
  add_step(std::move(legs.near));
  add_step(std::move(legs.far));
}

void Plan::add_step(Move move) {
  std::optional<Route> route = best_route(move, *stream_device_);
  steps_.push_back({std::move(move), std::move(route)});
}

Lane Plan::lane() const noexcept {
  const auto on_stream_queue = [this](const Step& step) {
    return step.route && step.route->device == stream_device_ && !step.route->touches_host();
  };
  const auto on_host = [](const Step& step) {
    return step.route && step.route->device->execution() == Execution::Host;
  };
  if (stream_device_->execution() == Execution::Queued &&
      std::ranges::all_of(steps_, on_stream_queue)) {
    return Lane::Queue;
  }
  return std::ranges::all_of(steps_, on_host) ? Lane::Compute : Lane::Blocking;
}

bool Plan::is_tiny() const noexcept {
  std::size_t bytes = 0;
  for (const Step& step : steps_) {
    bytes += step.move.widest_bytes() / (step.move.is_plain() ? plain_speedup : 1);
  }
  return bytes <= largest_tiny_plan;
}

const char* Plan::describe(trace::Arguments& details) const {
  const auto name = [](const Place& place) {
    if (place.storage == nullptr) return to_string(place.dtype);
    const Storage& memory = *place.storage;
    return concat(place.dtype, " in ", memory.location(), " memory of ", memory.device().device());
  };
  std::size_t bytes = 0;
  std::set<std::string> routes;
  for (const auto& [move, route] : steps_) {
    bytes += move.elements() * element_size(move.dst.dtype);
    const std::string method =
        route ? concat(name_of(route->method, {"copy", "upload", "download", "fill", "kernel"}),
                       " by ", route->device->device())
              : "staged through the host";
    routes.insert(concat(name(move.src), " to ", name(move.dst), ": ", method));
  }
  std::string all;
  for (const std::string& route : routes) all += (all.empty() ? "" : "; ") + route;
  details.add("bytes", bytes).add("route", all);
  return !steps_.empty() && steps_[0].move.value ? "fill" : "copy";
}

void Plan::enqueue(backend::Queue& queue) const {
  for (const auto& [move, route] : steps_) issue(move, *route, queue);
}

void Plan::run(Queues& queues) const {
  // Steps that would each fit the processor's cache may overflow it together, so the total decides
  // whether stores bypass the cache. A plan with a temporary is excepted, because the temporary is
  // read again at once.
  const bool is_batch = steps_.size() > 1 && scratch_.empty();
  std::size_t batch_bytes = 0;
  if (is_batch) {
    for (const Step& step : steps_) batch_bytes += step.move.widest_bytes();
  }
  for (const auto& [move, route] : steps_) {
    if (!route) {
      stage(move, queues);
    } else if (is_batch && is_large_on_host(move, *route)) {
      kernels::copy_strided_part(move.dst.storage->host() + move.dst.offset,
                                 move.src.storage->host() + move.src.offset, move.geometry(),
                                 batch_bytes);
    } else {
      detail::run(move, *route, queues);
    }
  }
}

Transfer::Transfer(const Timeline& timeline, Plan&& plan)
    : Operation(timeline, plan.lane()), work_(std::in_place, std::move(plan), timeline) {
  const bool runs_in_call =
      lane() == Lane::Compute && (timeline.is_synchronous() || work_->plan.is_tiny());
  if (runs_in_call || lane() == Lane::Queue) allow_eager();
}

void Transfer::execute() {
  lane() == Lane::Queue ? work_->plan.enqueue(queue()) : work_->plan.run(work_->queues);
}

std::shared_ptr<Operation> make_transfer(const Timeline& timeline, Plan plan) {
  return std::make_shared<Transfer>(timeline, std::move(plan));
}

}  // namespace ferry::detail
