#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/operation.hpp"
#include "transfer/commands.hpp"

namespace ferry::detail {

/// Moves to be made in order, each with its route.
class Plan {
 public:
  /// If several devices could make a move, `stream_device` is preferred.
  explicit Plan(const OpenDevice& stream_device) noexcept : stream_device_(&stream_device) {}

  /// Appends a move. If its sides may overlap, the source goes through a temporary, which is
  /// allocated now.
  void add(Move move, bool may_overlap = false);

  /// Returns the lane in which an operation with this plan must run.
  [[nodiscard]] Lane lane() const noexcept;
  /// Whether handing the plan to another thread would cost more than running it.
  [[nodiscard]] bool is_tiny() const noexcept;

  /// Implements `Operation::describe`.
  const char* describe(trace::Arguments& details) const;

  /// Adds the commands to the stream's queue. Only for the `Queue` lane.
  void enqueue(backend::Queue& queue) const;
  /// Blocks until the moves have been made. Only for the other lanes.
  void run(Queues& queues) const;

 private:
  struct Step {
    Move move;
    std::optional<Route> route;  // Empty if the move is staged.
  };

  void add_step(Move move);

  const OpenDevice* stream_device_;
  SmallVector<Step, 1> steps_;
  std::vector<std::shared_ptr<Storage>> scratch_;
};

/// An operation that carries out a plan. The caller declares its accesses.
class Transfer : public Operation {
 public:
  Transfer(const Timeline& timeline, Plan&& plan);

 protected:
  void release(const Failure& /*failure*/) noexcept override { work_.reset(); }

 private:
  struct Work {
    Work(Plan&& its_plan, const Timeline& timeline) : plan(std::move(its_plan)), queues(timeline) {}

    Plan plan;
    Queues queues;
  };

  void execute() override;
  const char* describe(trace::Arguments& details) const override {
    return work_->plan.describe(details);
  }

  std::optional<Work> work_;
};

std::shared_ptr<Operation> make_transfer(const Timeline& timeline, Plan plan);

}  // namespace ferry::detail
