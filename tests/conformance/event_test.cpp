#include <chrono>
#include <future>
#include <thread>
#include <unordered_set>

#include "conformance/fixture.hpp"

namespace ferry::conformance {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

TEST_P(Events, StreamsAreValues) {
  EXPECT_EQ(stream.device(), device);
  EXPECT_EQ(Stream(stream), stream);
  EXPECT_NE(stream, other);
  EXPECT_NE(stream.index(), other.index());
  EXPECT_EQ(device.default_stream(), device.default_stream());
  EXPECT_EQ((std::unordered_set{stream, other, stream}).size(), 2);
  EXPECT_EQ(Device::parse(device.name()), device);
  EXPECT_EQ(std::ranges::count(devices(), device), 1);
}

TEST_P(Events, AnEventCompletesOnceAndForAll) {
  Guard held = hold(stream);
  const Event event = fill(allocate(8), 1, stream);
  EXPECT_EQ(event.device(), device);
  EXPECT_EQ(event.backend(), device.info().backend);
  EXPECT_FALSE(event.is_complete());
  EXPECT_FALSE(event.wait_for(0s));
  EXPECT_FALSE(event.wait_for(-1s));
  EXPECT_EQ(event.status().state, EventState::Pending);
  EXPECT_NE(to_string(event).find("pending"), std::string::npos);
  in_threads(4, [&](int thread) {
    if (thread == 0) held.reset();
    EXPECT_TRUE(event.wait_for(std::chrono::hours::max()));
    event.synchronize();
    EXPECT_TRUE(event.is_complete());
  });
  EXPECT_EQ(event.status().state, EventState::Done);
  EXPECT_FALSE(event.status().error);
}

TEST_P(Events, ACallbackIsToldOfTheEndAndHoldsUpNoStream) {
  Guard held = hold(stream);
  std::promise<void> resumed;
  EventState told = EventState::Pending;
  const Event called = fill(allocate(8), 1, stream).on_complete([&](const EventStatus& status) {
    told = status.state;
    resumed.get_future().wait();
  });
  EXPECT_TRUE(stays_pending(called));
  held.reset();
  fill(allocate(8), 2, stream).synchronize();
  EXPECT_FALSE(called.is_complete());
  resumed.set_value();
  called.synchronize();
  EXPECT_EQ(told, EventState::Done);
}

TEST_P(Events, ACallbackIsToldOfAFailureAndKeepsItsOwn) {
  const Event failed = fail_on(stream);
  EXPECT_TRUE(fails(failed, TaskFailed));
  EventStatus told;
  std::thread::id caller;
  const auto captured = std::make_shared<int>();
  const Event called = failed.on_complete([&, captured](const EventStatus& status) {
    told = status;
    caller = std::this_thread::get_id();
  });
  called.synchronize();
  EXPECT_EQ(to_string(told), to_string(failed.status()));
  EXPECT_NE(caller, std::this_thread::get_id());
  EXPECT_EQ(captured.use_count(), 1);

  const Event done = other.record();
  const auto throwing = [](const EventStatus& /*status*/) { throw std::runtime_error("late"); };
  EXPECT_TRUE(fails(done.on_complete(throwing), TaskFailed, {"callback", "late"}));
  done.synchronize();
  EXPECT_TRUE(throws(InvalidArgument, [&] { done.on_complete({}); }, {"empty"}));
}

TEST_P(Events, ARecordCoversEarlierWorkAndNoLater) {
  EXPECT_EQ(stream.record().device(), device);
  const Gate first(stream);
  const Event recorded = stream.record();
  const Gate second(stream);
  EXPECT_TRUE(stays_pending(recorded));
  first.open();
  recorded.synchronize();
  EXPECT_FALSE(second.event().is_complete());
}

TEST_P(Events, EvaluatingNothingTakesNoDeviceAndNoTime) {
  const Array done = Array::zeros({4}, DType::F32, stream);
  done.eval();
  const Gate gate(stream);
  for (const auto& arrays : {std::vector<Array>(), std::vector{done}}) {
    const TimedEvaluation timing = async_eval_timed(arrays, stream);
    EXPECT_EQ(timing.try_elapsed(), 0ns);
    for (const Event& event : {async_eval_with_event(arrays), timing.event(), Event()}) {
      EXPECT_TRUE(event.is_complete());
      EXPECT_EQ(event.backend(), EventBackend::None);
      EXPECT_FALSE(event.device());
    }
  }
}

// The bounds on time here come from the order of what happened, never from how fast it was.
TEST_P(Events, AnIntervalStartsAfterEarlierWork) {
  const Buffer buffer = allocate(64);
  const Gate earlier(stream);
  const TimedEvaluation timing = stream.timed([&] { fill(buffer, 1, stream); });
  EXPECT_TRUE(stays_pending(timing.event()));
  EXPECT_FALSE(timing.is_complete());
  EXPECT_FALSE(timing.try_elapsed());
  const auto opened = Clock::now();
  earlier.open();
  const auto elapsed = timing.elapsed();
  EXPECT_GE(elapsed, 0ns);
  EXPECT_LE(elapsed, Clock::now() - opened + 50us);  // A device's clock is not quite the host's.
  EXPECT_EQ(timing.elapsed(), elapsed);
  EXPECT_EQ(timing.try_elapsed(), elapsed);
}

TEST_P(Events, AnIntervalOnTheHostsClockIncludesWaits) {
  if (device.info().clock != TimingClock::Host) {
    GTEST_SKIP() << "skipped: this device has a clock of its own, which may be simulated";
  }
  const Gate gate(other);
  Clock::duration inside{};
  const TimedEvaluation timing = stream.timed([&] {
    stream.submit([&] {
      const auto start = Clock::now();
      EXPECT_TRUE(stays_pending(gate.event()));
      inside = Clock::now() - start;
    });
  });
  timing.synchronize();
  EXPECT_GE(timing.elapsed(), inside);
}

TEST_P(Events, AnIntervalEndsAfterWorkOnOtherStreams) {
  const Gate gate(other);
  const Array array = Array::full({4}, 2, other);
  const TimedEvaluation timing = async_eval_timed({array}, stream);
  EXPECT_TRUE(stays_pending(timing.event()));
  EXPECT_EQ(timing.event().device(), device);
  gate.open();
  timing.synchronize();
  EXPECT_EQ(async_eval_with_event({array}).backend(), EventBackend::None);
  in_threads(3, [&](int /*thread*/) { EXPECT_EQ(timing.elapsed(), timing.try_elapsed()); });
}

}  // namespace ferry::conformance
