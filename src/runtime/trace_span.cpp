#include "runtime/trace_span.hpp"

#include <algorithm>

#include "runtime/open_device.hpp"

namespace ferry::detail {
namespace {

std::string new_label(std::uint64_t stream) {
  static constinit std::atomic<std::uint64_t> last = 0;
  return concat('#', ++last, stream == 0 ? "" : concat(" on stream ", stream));
}

}  // namespace

TraceSpan::TraceSpan(const OpenDevice* device, std::uint64_t stream)
    : track_{device ? device->device().name() : "host", stream == 0 ? "events" : "stream", stream},
      label_(new_label(stream)) {}

void TraceSpan::follow(const std::shared_ptr<TraceSpan>& earlier) noexcept {
  if (!earlier) return;
  if (track_.number != 0 && earlier->track_.number == track_.number) {
    previous_ = earlier;
  } else {
    attempt([&] { awaited_.push_back(earlier); });
  }
}

void TraceSpan::end(FunctionRef<const char*(trace::Arguments&)> describe,
                    const Failure& failure) noexcept {
  end_ = Clock::now();
  attempt([&] {
    trace::Arguments arguments;
    const char* name = describe(arguments.add("operation", label_));
    if (failure) arguments.add("error", failure->what());
    if (!awaited_.empty()) record_wait();
    // Operations on no stream share a track. Their slices get zero length, so that they cannot
    // overlap.
    trace::slice(track_, name, begin_, track_.number == 0 ? begin_ : end_, arguments);
    for (const auto& earlier : awaited_)
      trace::arrow(earlier->track_, earlier->begin_, track_, begin_);
  });
  previous_.reset();
  awaited_.clear();
}

void TraceSpan::record_wait() {
  if (track_.number == 0) return;
  std::string labels;
  for (const auto& earlier : awaited_) labels += (labels.empty() ? "" : ", ") + earlier->label_;
  const Clock::time_point free = std::max(submitted_, previous_ ? previous_->end_ : submitted_);
  trace::slice(track_, "wait", free, begin_, trace::Arguments().add("for", labels));
}

void TraceSpan::record_host_wait(Clock::time_point since) const noexcept {
  attempt([&] {
    trace::slice(trace::Track::of_this_thread(), "wait", since, Clock::now(),
                 trace::Arguments().add("for", label_));
  });
}

}  // namespace ferry::detail
