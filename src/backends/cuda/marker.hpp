#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <ferry/backend.hpp>

#include "backends/cuda/context.hpp"

namespace ferry::cuda {

/// Reuses CUDA events, all timed or all untimed. A queue and its markers share the pool.
class EventPool {
 public:
  EventPool(const Context& context, bool timed);
  EventPool(const EventPool&) = delete;
  EventPool& operator=(const EventPool&) = delete;
  ~EventPool();

  [[nodiscard]] const Context& context() const noexcept { return context_; }

  /// The caller holds a `Context::Scope`.
  CUevent take();
  void put_back(CUevent event) noexcept;

 private:
  const Context& context_;
  const unsigned flags_;
  std::mutex mutex_;  // Guards the two below.
  std::vector<CUevent> spare_;
  std::size_t made_ = 0;
};

/// A CUDA event that is recorded once. The event returns to the pool only when the marker is
/// destroyed, so nobody can see it recorded again.
class Marker final : public backend::Marker {
 public:
  /// The caller holds a `Context::Scope`.
  Marker(std::shared_ptr<EventPool> pool, CUstream stream);

  [[nodiscard]] CUevent event() const noexcept { return event_.get(); }

  void wait() override;
  std::chrono::duration<double> since(const backend::Marker& start) const override;

 private:
  struct PutBack {
    std::shared_ptr<EventPool> pool;
    void operator()(CUevent event) const noexcept { pool->put_back(event); }
  };

  const Context& context_;
  std::unique_ptr<CUevent_st, PutBack> event_;
};

}  // namespace ferry::cuda
