#include "transfer/commands.hpp"

#include "runtime/open_device.hpp"
#include "runtime/timeline.hpp"

namespace ferry::detail {

Queues::Queues(const Timeline& timeline) {
  queues_.push_back({&timeline.device(), timeline.queue()});
}

backend::Queue& Queues::on(OpenDevice& device) {
  for (const auto& [owner, queue] : queues_) {
    if (owner == &device) return *queue;
  }
  queues_.push_back({&device, device.lease_queue()});
  return *queues_.back().second;
}

Commands::~Commands() {
  attempt([this] { wait(); });
}

void Commands::issue(const Move& move, const Route& route, Queues& queues) {
  issue(move, route, queues, [](backend::Queue& /*queue*/) {});
}

void Commands::issue(const Move& move, const Route& route, Queues& queues,
                     FunctionRef<void(backend::Queue&)> then) {
  wait();
  route_ = route;
  backend::Queue& queue = queues.on(*route.device);
  throw_if(route.device->issue(queue, marker_, [&] {
    detail::issue(move, route, queue);
    then(queue);
  }));
}

void Commands::wait() {
  if (const auto marker = std::move(marker_)) route_.device->guard([&] { marker->wait(); });
}

void run(const Move& move, const Route& route, Queues& queues) {
  Commands commands;
  commands.issue(move, route, queues);
  commands.wait();
}

}  // namespace ferry::detail
