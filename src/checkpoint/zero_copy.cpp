#include "checkpoint/zero_copy.hpp"

#include <algorithm>
#include <utility>

#include <sys/mman.h>

#include "base/pages.hpp"
#include "runtime/internal.hpp"
#include "runtime/registry.hpp"
#include "runtime/timeline.hpp"
#include "transfer/task.hpp"

namespace ferry::detail {
namespace {

/// The read-ahead takes this much at a time on each of its threads.
constexpr std::size_t stretch_size = 16 * MiB;
constexpr std::size_t read_ahead_threads = 8;

}  // namespace

std::shared_ptr<Storage> FileMappings::map(const File& file, Range stored) {
  const auto [entry, is_new] = mappings_.try_emplace(&file);
  std::shared_ptr<std::byte>& mapping = entry->second;
  if (is_new && file.local()) {
    // Whatever is wrong with the file, the reads that take the mapping's place will say.
    attempt([&] { mapping = file.local()->map({0, file.size()}, PROT_READ | PROT_WRITE); });
    if (mapping) ask_for_huge_pages({mapping.get(), file.size()});
  }
  if (!mapping) return nullptr;

  for (std::size_t at = stored.begin; at < stored.end;) {
    const std::size_t end = std::min(stored.end, (at / stretch_size + 1) * stretch_size);
    if (at % stretch_size != 0 && !stretches_.empty() && stretches_.back().stored.end == at &&
        stretches_.back().mapping.lock() == mapping) {
      stretches_.back().stored.end = end;
    } else {
      stretches_.push_back({mapping, {at, end}});
    }
    at = end;
  }
  const std::shared_ptr<Storage> storage =
      Internal::storage(BufferView::wrap(mapping.get() + stored.begin, stored.size(), mapping));
  storage->mark_file_backed();
  return storage;
}

void FileMappings::start_read_ahead(const StopToken& stop) && {
  mappings_.clear();
  if (stretches_.empty()) return;
  Timeline background(host_device());
  auto read_ahead = [stretches = std::move(stretches_), stop] {
    ThreadPool::blocking().parallel_for(stretches.size(), read_ahead_threads, [&](std::size_t i) {
      const auto& [weak, stored] = stretches[i];
      if (const auto mapping = weak.lock(); mapping && !stop.stop_requested()) {
        populate_for_reading({mapping.get() + stored.begin, stored.size()});
      }
    });
  };
  background.submit(make_blocking("read ahead", background, std::move(read_ahead)));
}

}  // namespace ferry::detail
