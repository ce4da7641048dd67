#include "runtime/wait_graph.hpp"

#include <mutex>
#include <unordered_set>
#include <vector>

#include "runtime/operation.hpp"

namespace ferry::detail {
namespace {

struct WaitGraph {
  std::mutex mutex;  // Guards `blocked`. Only tasks that are about to sleep take it.
  // Maps an awaited operation to the tasks that are blocked on it.
  std::multimap<const Operation*, const Operation*> blocked;

  /// Whether `target` waits for `task`, directly or through other operations. Every operation
  /// visited is waiting for `task`, so none can finish and be destroyed during the search.
  bool holds_up(const Operation& task, const Operation& target) const {
    std::vector<const Operation*> frontier{&task};
    std::unordered_set<const Operation*> seen{&task};
    while (!frontier.empty()) {
      const Operation* operation = frontier.back();
      frontier.pop_back();
      if (operation == &target) return true;
      const auto reach = [&](const Operation* later) {
        if (seen.insert(later).second) frontier.push_back(later);
      };
      for (const Operation* later : operation->successors()) reach(later);
      for (auto [wait, end] = blocked.equal_range(operation); wait != end; ++wait) {
        reach(wait->second);
      }
    }
    return false;
  }
};

WaitGraph& wait_graph() {
  static constinit ProcessLocal<WaitGraph> graph;
  return graph.get();
}

}  // namespace

BlockedTask::BlockedTask(const Operation& task, const Operation& awaited) {
  WaitGraph& graph = wait_graph();
  const std::lock_guard lock(graph.mutex);
  if (graph.holds_up(task, awaited)) {
    fail(ErrorCode::InvalidState,
         "this wait would never end: a task is waiting for work that is ordered after the task");
  }
  record_ = graph.blocked.emplace(&awaited, &task);
}

BlockedTask::~BlockedTask() {
  WaitGraph& graph = wait_graph();
  const std::lock_guard lock(graph.mutex);
  graph.blocked.erase(record_);
}

}  // namespace ferry::detail
