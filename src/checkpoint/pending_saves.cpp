#include "checkpoint/pending_saves.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include <ferry/save.hpp>

#include "base/process.hpp"
#include "runtime/internal.hpp"

namespace ferry {
namespace detail {
namespace {

class PendingSaves {
 public:
  using Entry = std::pair<std::filesystem::path, std::shared_ptr<Operation>>;

  static PendingSaves& instance() {
    static constinit ProcessLocal<PendingSaves> saves;
    return saves.get();
  }

  void add(Entry entry) {
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::move(entry));
  }

  std::vector<Entry> unfinished() {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const Entry& entry) { return entry.second->is_complete(); });
    return entries_;
  }

 private:
  std::mutex mutex_;  // Guards `entries_`.
  std::vector<Entry> entries_;
};

/// Prints any failure, because at exit no caller is left to report it to.
void finish_saves_at_exit() noexcept {
  attempt([] {
    for (const Event& save : pending_saves()) {
      const Failure failure = attempt([&] { save.synchronize(); });
      if (failure) static_cast<void>(std::fprintf(stderr, "ferry: %s\n", failure->what()));
    }
  });
}

}  // namespace

std::vector<std::shared_ptr<Operation>> pending_saves_to(const std::filesystem::path& target) {
  std::vector<std::shared_ptr<Operation>> ends;
  for (const auto& [path, end] : PendingSaves::instance().unfinished()) {
    if (path == target) ends.push_back(end);
  }
  return ends;
}

void add_pending_save(std::filesystem::path target, std::shared_ptr<Operation> end) {
  // Registered on every call, so that it runs before the exit handler of any GPU driver that has
  // been opened since the last call.
  static_cast<void>(std::atexit(finish_saves_at_exit));
  PendingSaves::instance().add({std::move(target), std::move(end)});
}

}  // namespace detail

std::vector<Event> pending_saves() {
  std::vector<Event> events;
  for (const auto& [path, end] : detail::PendingSaves::instance().unfinished()) {
    events.push_back(detail::Internal::make<Event>(end));
  }
  return events;
}

}  // namespace ferry
