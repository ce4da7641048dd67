#include "pager/fetch_queues.hpp"

#include <algorithm>
#include <tuple>

#include "base/checked.hpp"

namespace ferry::detail {
namespace {

/// Two fetches in flight keep the link busy while the next is submitted. More would only delay
/// them, so more are admitted only while fewer than this many bytes are in flight.
constexpr std::size_t request_window = 8 * MiB;

bool reads_file(std::span<Page* const> pages) {
  return std::ranges::any_of(pages, &Page::is_only_on_disk);
}

}  // namespace

FetchQueues::FetchQueues(OpenDevice& device) : device_(device), predicted_(device) {}

bool FetchQueues::admits_request(std::span<Page* const> pages) {
  note_idle_queues();
  std::size_t busy = 0;
  std::size_t bytes = 0;
  for (const Queues* queues : {&needed_, &requested_}) {
    for (const auto& [timeline, load] : *queues) {
      busy += load.is_busy ? 1U : 0U;
      bytes += load.bytes;
    }
  }
  if (busy >= 2 && bytes >= request_window) return false;
  // A file read can take arbitrarily long, so only copies from memory may share a queue.
  const Load& in_front = least_loaded(requested_).load;
  return !in_front.is_busy || (!in_front.reads_file && !reads_file(pages));
}

Timeline& FetchQueues::assign(std::span<Page* const> pages, FetchReason reason) {
  if (reason.kind == FetchReason::Kind::Predicted) return predicted_;
  note_idle_queues();
  Queue* queue = &least_loaded(reason.kind == FetchReason::Kind::Needed ? needed_ : requested_);
  for (Queue& other : needed_) {
    if (other.load.is_busy && other.load.stream == reason.stream) queue = &other;
  }
  if (!queue->timeline) queue->timeline.emplace(device_);
  Load& load = queue->load;
  load.is_busy = true;
  load.reads_file = load.reads_file || reads_file(pages);
  for (const Page* page : pages) load.bytes += page->nbytes;
  load.stream = reason.stream;
  return *queue->timeline;
}

void FetchQueues::note_idle_queues() {
  for (Queues* queues : {&needed_, &requested_}) {
    for (auto& [timeline, load] : *queues) {
      if (load.is_busy && timeline->is_idle()) load = {};
    }
  }
}

FetchQueues::Queue& FetchQueues::least_loaded(Queues& queues) noexcept {
  return *std::ranges::min_element(queues, {}, [](const Queue& queue) {
    return std::tuple(queue.load.is_busy, queue.load.reads_file, queue.load.bytes);
  });
}

}  // namespace ferry::detail
