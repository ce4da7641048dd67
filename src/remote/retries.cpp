#include "remote/retries.hpp"

#include <algorithm>
#include <cerrno>
#include <random>
#include <thread>

#include "base/stop.hpp"
#include "base/trace.hpp"
#include "remote/connection.hpp"

namespace ferry::detail {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds first_pause{100};
constexpr milliseconds longest_pause{10'000};
constexpr std::chrono::seconds longest_retry_after{60};

/// An attempt that receives this much resets the count of failures, so that a download finishes
/// even over a link that often breaks.
constexpr std::size_t least_progress = 64 * KiB;

/// If the server has never answered, its address is more likely wrong than the server busy.
constexpr std::size_t retries_before_any_answer = 3;

/// The pause doubles with each failure. Up to half is taken off at random, so that requests which
/// failed together do not retry together.
milliseconds backoff(std::size_t earlier_failures) {
  const milliseconds full =
      std::min(longest_pause, first_pause * (1 << std::min<std::size_t>(earlier_failures, 16)));
  std::minstd_rand random(static_cast<unsigned>(Clock::now().time_since_epoch().count()));
  return milliseconds(std::uniform_int_distribution(full.count() / 2, full.count())(random));
}

std::string cause_of(const Reply& reply) {
  if (reply.status < 400 && !reply.interruption.empty()) return reply.interruption;
  if (reply.status == 429) return "HTTP 429: the server is limiting requests";
  return concat("HTTP ", reply.status,
                reply.is_transient() ? ": the server is failing or busy"
                                     : ": the URL that a redirect gave has expired");
}

template <class... Pieces>
[[noreturn]] void give_up(const Reply& reply, const Pieces&... reason) {
  throw Error(ErrorCode::Io,
              concat(cause_of(reply), "; gave up on ", printable(reply.url.origin), reason...),
              ETIMEDOUT);
}

}  // namespace

void Retries::pause_after(const Request& request, const Reply& reply) {
  if (reply.placed >= least_progress) failures_ = 0;
  const std::size_t allowed = client_.settings().retries;
  if (failures_ >=
      (client_.was_answered_ ? allowed : std::min(allowed, retries_before_any_answer))) {
    give_up(reply, " after ", failures_ + 1, failures_ == 0 ? " try" : " tries");
  }
  if (reply.retry_after > longest_retry_after) {
    give_up(reply, ", which asks for a pause of ", reply.retry_after.count(),
            " s, over the limit of ", longest_retry_after.count());
  }

  const Clock::time_point begin = Clock::now();
  const Clock::time_point end =
      begin + std::max(reply.retry_after, std::chrono::seconds(0)) + backoff(failures_++);
  for (Clock::time_point now = begin; now < end; now = Clock::now()) {
    check_not_stopped(stop_);
    std::this_thread::sleep_until(std::min(end, now + milliseconds(50)));
  }
  ++client_.retries_;
  if (!trace::is_on()) return;
  trace::slice(trace::Track::of_this_thread(), "retry", begin, Clock::now(),
               trace::Arguments().add("file", request.name).add("after", cause_of(reply)));
}

}  // namespace ferry::detail
