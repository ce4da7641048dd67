#include "kernels/openmp_team.hpp"

#ifdef __linux__

#include <algorithm>
#include <optional>
#include <vector>

#include <dlfcn.h>

#include "base/checked.hpp"
#include "base/error.hpp"
#include "base/parking.hpp"
#include "base/process.hpp"
#include "base/threads.hpp"

namespace ferry::kernels {
namespace {

using detail::Clock;
using detail::ThreadId;

/// The OpenMP runtime that the program has loaded. GCC's, LLVM's and Intel's runtimes all export
/// these functions.
struct OpenMp {
  static std::optional<OpenMp> find() noexcept {
    OpenMp runtime;
    const auto bind = []<class Function>(Function*& function, const char* name) {
      function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
      return function != nullptr;
    };
    const bool found = bind(runtime.parallel, "GOMP_parallel") &&
                       bind(runtime.max_threads, "omp_get_max_threads") &&
                       bind(runtime.thread_num, "omp_get_thread_num") &&
                       bind(runtime.level, "omp_get_level") &&
                       bind(runtime.pause, "omp_pause_resource_all");
    return found ? std::optional(runtime) : std::nullopt;
  }

  /// Returns the size of the team that a parallel region would get here.
  std::size_t team_size() const noexcept {
    return level() == 0 ? detail::as_size(max_threads()) : 1;
  }

  /// Always runs on the whole team, because GCC's runtime ends the threads that a region leaves
  /// out.
  void run(detail::FunctionRef<void(std::size_t)> body) const noexcept {
    auto region = [body, thread_num = thread_num] { body(detail::as_size(thread_num())); };
    parallel([](void* erased) { (*static_cast<decltype(region)*>(erased))(); }, &region, 0, 0);
  }

  void end_team() const noexcept {
    constexpr int omp_pause_soft = 1;
    pause(omp_pause_soft);
  }

  void (*parallel)(void (*region)(void*), void* argument, unsigned threads, unsigned flags);
  int (*max_threads)();
  int (*thread_num)();
  int (*level)();
  int (*pause)(int kind);
};

/// Tracks the main thread's team. OpenMP cannot be asked whether a team exists or is awake, so this
/// asks the system whether the team's last member is running.
class MainTeam {
 public:
  bool try_run(std::size_t most_threads, detail::FunctionRef<void(std::size_t)> body) noexcept {
    if (fork_stamp_.inherited() || !is_spinning(most_threads)) return false;
    runtime_->run(body);
    return true;
  }

 private:
  // A search takes tens of microseconds, so searches are spread over many calls.
  static constexpr unsigned most_calls_between_searches = 256;
  static constexpr auto pause_after_a_false_alarm = std::chrono::seconds(1);
  /// How long a team that was seen running is assumed to keep spinning. This is far less than any
  /// runtime spins for, and enough to spare a series of copies the system calls.
  static constexpr auto sighting_lasts = std::chrono::microseconds(250);

  bool is_spinning(std::size_t most_threads) noexcept {
    if (!last_member_ || runtime_->team_size() != size_) {
      if (calls_until_search_-- > 0) return false;
      calls_until_search_ = search_interval_;
      search_interval_ = std::min(2 * search_interval_, most_calls_between_searches);
      detail::attempt([&] { search(most_threads); });
      if (!last_member_) return false;
    }
    const Clock::time_point now = Clock::now();
    if (now - last_sighting_ < sighting_lasts) return true;
    const detail::ThreadState state = detail::state_of(*last_member_);
    if (state == detail::ThreadState::Gone) last_member_.reset();
    if (state == detail::ThreadState::Running) last_sighting_ = now;
    return state == detail::ThreadState::Running;
  }

  /// Finds the team's last member by running a region, but only if enough threads are busy to be a
  /// team.
  void search(std::size_t most_threads) {
    last_member_.reset();
    if (Clock::now() < next_search_) return;
    if (!runtime_) runtime_ = OpenMp::find();
    size_ = runtime_ ? runtime_->team_size() : 1;
    if (size_ < 2 || size_ > most_threads) return;

    const std::vector<ThreadId> others = detail::other_threads();
    const auto busy = std::ranges::count_if(others, [](ThreadId thread) {
      return detail::state_of(thread) == detail::ThreadState::Running &&
             !detail::name_of_thread(thread).starts_with("ferry-");
    });
    // In a forked child, GCC's runtime would wait for ever for the parent's threads.
    if (detail::as_size(busy) < size_ - 1 || detail::is_forked_child()) return;

    ThreadId second{};
    ThreadId last{};
    runtime_->run([&](std::size_t member) {
      if (member == 1) second = detail::this_thread_id();
      if (member == size_ - 1) last = detail::this_thread_id();
    });
    if (std::ranges::find(others, second) != others.end()) {
      last_member_ = last;
      return;
    }
    // There was no team, and the region has started one. Left alive, it would hang OpenMP in
    // children that are forked later.
    runtime_->end_team();
    next_search_ = Clock::now() + pause_after_a_false_alarm;
  }

  detail::ForkStamp fork_stamp_;
  std::optional<OpenMp> runtime_;
  std::size_t size_ = 1;
  std::optional<ThreadId> last_member_;
  Clock::time_point last_sighting_;
  Clock::time_point next_search_;
  unsigned calls_until_search_ = 0;
  unsigned search_interval_ = 1;
};

}  // namespace

bool run_on_openmp_team(std::size_t most_threads,
                        detail::FunctionRef<void(std::size_t)> body) noexcept {
  if (!detail::is_main_thread()) return false;
  static MainTeam team;
  return team.try_run(most_threads, body);
}

}  // namespace ferry::kernels

#else

// Only Linux says cheaply whether a thread is running.
bool ferry::kernels::run_on_openmp_team(std::size_t /*most_threads*/,
                                        detail::FunctionRef<void(std::size_t)> /*body*/) noexcept {
  return false;
}

#endif
