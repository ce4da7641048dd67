#pragma once

#include <map>
#include <memory>
#include <vector>

#include "cuda_sim/driver/hazards.hpp"
#include "cuda_sim/driver/random.hpp"
#include "cuda_sim/driver/stream.hpp"

namespace ferry::sim {

/// Owns the streams and runs their work in a seeded order. It has no thread: work advances only
/// inside driver calls, so one thread's calls and a seed always give the same run.
class Scheduler {
 public:
  Scheduler(const Behaviour& behaviour, Counters& counters, std::vector<Context>& contexts)
      : behaviour_(behaviour), counters_(counters), contexts_(contexts) {}

  Stream& create(Stream::Kind kind, Context& context, unsigned flags);

  /// Destroys a stream. Its work goes on, and it stays in `streams` until the host has observed
  /// that work.
  void destroy(Stream& stream);

  std::shared_ptr<Stream> find(CUstream handle) const;
  const std::map<CUstream, std::shared_ptr<Stream>>& streams() const { return streams_; }

  /// Returns the work that an operation would follow if it were queued on the stream now.
  Frontier frontier(const Stream& stream) const;
  Frontier frontier(const Context& context) const;

  std::shared_ptr<Operation> enqueue(Stream& stream, Operation operation, const Frontier& after);

  bool reached(const Frontier& goal) const;

  /// Runs a little of some stream's work; if lazy, only work within `goal`. Returns false if none
  /// can run.
  bool advance(const Frontier& goal);

  /// Advances until `goal` is reached or nothing can run.
  void pursue(const Frontier& goal);

  /// Notes that the host knows `goal` to be reached.
  void observe(const Frontier& goal);

  /// Returns the stream's failure if it came no later than operation `number`, and forgets it.
  static CUresult take_failure(Stream& stream, std::uint64_t number = never);

  /// Gives a context a sticky error, and abandons its work.
  void lose(Context& context, CUresult error);
  void abandon(const Context& context);

  void set_all_held(bool held);

  Random random;
  Hazards hazards;

 private:
  bool can_run(const Stream& stream) const;
  void run(Stream& stream);
  void finish(Stream& stream);

  const Behaviour& behaviour_;
  Counters& counters_;
  std::vector<Context>& contexts_;
  std::map<CUstream, std::shared_ptr<Stream>> streams_;
  std::map<CUstream, Stream*> busy_;  // The streams that have unfinished work.
  bool all_held_ = false;
  std::uint64_t now_ = 0;  // The virtual clock, in nanoseconds.
  std::uint64_t copies_in_flight_ = 0;
};

}  // namespace ferry::sim
