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
  /// `stream_device` makes the moves that several devices could.
  explicit Plan(const OpenDevice& stream_device) noexcept : stream_device_(&stream_device) {}

  /// If the two sides may overlap, the source is first copied aside, into memory allocated now.
  void add(Move move, bool may_overlap = false);

  /// Where an operation with this plan belongs.
  [[nodiscard]] Lane lane() const noexcept;
  /// Whether handing it to another thread would cost more than doing it.
  [[nodiscard]] bool is_tiny() const noexcept;

  /// As `Operation::describe`.
  const char* describe(trace::Arguments& details) const;

  /// In the `Queue` lane: adds the commands to the stream's queue.
  void enqueue(backend::Queue& queue) const;
  /// In the others: blocks until the moves have been made.
  void run(Queues& queues) const;

 private:
  struct Step {
    Move move;
    std::optional<Route> route;  // Empty if it is staged.
  };

  void add_step(Move move);

  const OpenDevice* stream_device_;
  SmallVector<Step, 1> steps_;
  std::vector<std::shared_ptr<Storage>> scratch_;
};

/// An operation that carries out a plan. Whoever makes one declares its accesses.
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
