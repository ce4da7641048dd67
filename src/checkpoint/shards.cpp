#include "checkpoint/shards.hpp"

#include <atomic>

#include "base/thread_pool.hpp"

namespace ferry::detail {

std::vector<OpenShard> open_shards(const FileStore& store, const std::filesystem::path& owner,
                                   const std::vector<std::string>& names,
                                   Header (*read_header)(const File&)) {
  constexpr std::size_t most_at_once = 16;  // Each may be a round trip to a server.
  constexpr std::size_t most_missing = 1000;
  std::vector<OpenShard> shards(names.size());
  std::vector<Failure> failures(names.size());
  std::atomic<std::size_t> absent = 0;
  std::atomic<bool> gives_up = false;
  std::vector<char> is_missing(names.size());
  ThreadPool::blocking().parallel_for(
      names.size(), store.is_local() ? 1 : most_at_once, [&](std::size_t i) {
        if (gives_up) return;
        failures[i] = attempt([&] {
          shards[i].file = store.try_open(owner.parent_path() / names[i]);
          if (shards[i].file) shards[i].header = read_header(*shards[i].file);
          is_missing[i] = static_cast<char>(!shards[i].file);
        });
        if (failures[i] || (is_missing[i] != 0 && ++absent == most_missing)) gives_up = true;
      });
  for (const Failure& failure : failures) throw_if(failure);

  std::string missing;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (is_missing[i] != 0) missing += (missing.empty() ? "" : ", ") + quote(names[i]);
  }
  if (absent == 1) {
    fail_as_missing(owner, "the shard ", missing, " is missing; download it into the same folder");
  }
  if (absent > 1) {
    fail_as_missing(owner, gives_up ? "at least " : "", absent.load(), " of ", names.size(),
                    " shards are missing: ", missing, "; download them into the same folder");
  }
  return shards;
}

}  // namespace ferry::detail
