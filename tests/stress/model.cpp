#include "stress/model.hpp"

#include <array>
#include <cstring>
#include <optional>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

#include "support/support.hpp"

namespace ferry::testing {
namespace {

constexpr int steps = 40;
// The number of rows in each buffer. All the elements of a row have the same value.
constexpr int length = 24;
/// One program in this many has rows so long that a few of them take several chunks of staging.
constexpr std::uint32_t seeds_per_large_program = 50;
constexpr std::int64_t long_row = 200'003;

/// A set of injected failures, with one bit for each step. The library may report any member of the
/// set. The empty set means success.
using Causes = std::uint64_t;

struct Cell {
  std::uint16_t value = 0;
  Causes unwritten = 0;
};

struct ModelBuffer {
  BufferView view;
  std::array<Cell, length> cells{};

  [[nodiscard]] bool is_wide() const { return view.dtype() == DType::U16; }
  [[nodiscard]] bool is_on_host() const { return view.buffer().device() == Device::cpu(); }
};

struct ModelStream {
  Stream stream;
  Causes failed = 0;
};

/// Some rows of a buffer, as the library's view and as the model's cells.
struct Part {
  ModelBuffer* buffer;
  BufferView view;
  std::vector<Cell*> cells;

  [[nodiscard]] std::vector<Cell> values() const {
    std::vector<Cell> copied;
    copied.reserve(cells.size());
    for (const Cell* cell : cells) copied.push_back(*cell);
    return copied;
  }
};

Causes causes_in(const std::vector<Cell>& cells) {
  Causes causes = 0;
  for (const Cell& cell : cells) causes |= cell.unwritten;
  return causes;
}

std::string message_for(int step) { return "injected at step " + std::to_string(step) + '.'; }

class Program {
 public:
  Program(std::uint32_t seed, std::span<const Device> all)
      : random_(seed), row_(seed % seeds_per_large_program == 1 ? long_row : 1) {
    for (int i = 0; i < 2; ++i)
      devices_.push_back(all[static_cast<std::size_t>(below(all.size()))]);
    devices_.push_back(Device::cpu());
    for (const Device& device : devices_) {
      for (int i = 0; i < 2; ++i) {
        buffers_.push_back(new_buffer(device));
        streams_.push_back({Stream(device)});
      }
    }
  }

  /// Runs the program, and throws if the library disagrees with the model.
  void run() {
    for (step_ = 0; step_ < steps; ++step_) {
      log_ << '\n' << step_ << ": ";
      if (below(16) > 0) {
        take_step();
        continue;
      }
      std::exception_ptr thrown;
      std::thread([&] {
        try {
          take_step();
        } catch (...) {
          thrown = std::current_exception();
        }
      }).join();
      if (thrown) std::rethrow_exception(thrown);
    }
    gates_.clear();
    for (const auto& entry : events_) {
      expect(entry.second, [&] { entry.first.synchronize(); });
    }
    for (const ModelStream& own : streams_) expect(own.failed, [&] { own.stream.synchronize(); });
    for (ModelBuffer& buffer : buffers_) check_each_run(buffer);
  }

  [[nodiscard]] std::string log() const { return log_.str(); }

 private:
  int below(std::integral auto bound) {
    return static_cast<int>(random_() % static_cast<std::uint32_t>(bound));
  }
  template <class Items>
  auto& any(Items& items) {
    return items[static_cast<std::size_t>(below(items.size()))];
  }

  ModelBuffer new_buffer(const Device& device) {
    const Shape shape = row_ == 1 ? Shape{length} : Shape{length, row_};
    return {below(2) == 0 ? tensor_of(device, std::vector<std::uint8_t>(shape.elements()), shape)
                          : tensor_of(device, std::vector<std::uint16_t>(shape.elements()), shape)};
  }

  Part part_at(ModelBuffer& buffer, int first, int count, int step) {
    const int stop = first + count * step;
    Part part{&buffer,
              buffer.view.sliced(0, first, stop < 0 ? std::nullopt : std::optional(stop), step)};
    for (int at = first; at != stop; at += step) {
      part.cells.push_back(&buffer.cells.at(static_cast<std::size_t>(at)));
    }
    log_ << " [" << first << ':' << stop << ':' << step << "] of " << buffer.view;
    return part;
  }

  Part any_part(int count, bool dense = false) {
    ModelBuffer& buffer = any(buffers_);
    const int step = dense || below(2) == 0 ? 1 : std::array{-1, 2, -3}.at(random_() % 3);
    const int reach = (count - 1) * std::abs(step);
    const int low = below(length - reach);
    return part_at(buffer, step > 0 ? low : low + reach, count, step);
  }

  ModelStream& stream_for(const Part& one, const Part& other) {
    for (;;) {
      ModelStream& own = any(streams_);
      const Device device = own.stream.device();
      if ((one.buffer->is_on_host() && other.buffer->is_on_host()) ||
          one.view.buffer().device() == device || other.view.buffer().device() == device) {
        log_ << " on " << own.stream;
        return own;
      }
    }
  }

  /// Updates the model for an operation that reads `values` and writes them to `targets` in order.
  /// `causes` holds the failures that the operation meets.
  void apply(ModelStream& own, const Event& event, const Part& dst,
             const std::vector<Cell*>& targets, const std::vector<Cell>& values, Causes causes) {
    if (own.failed == 0) own.failed = causes;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      const std::uint16_t mask = dst.buffer->is_wide() ? 0xFFFF : 0xFF;
      *targets[i] = {static_cast<std::uint16_t>(values[i].value & mask), own.failed};
    }
    events_.emplace_back(event, own.failed);
  }

  void take_step() {
    constexpr std::array choices{
        &Program::copy_part, &Program::copy_part,      &Program::copy_part,    &Program::fill_part,
        &Program::fill_part, &Program::gather_rows,    &Program::scatter_rows, &Program::run_task,
        &Program::hold,      &Program::wait_event,     &Program::recover,      &Program::drop,
        &Program::read_back, &Program::copy_in_threads};
    (this->*any(choices))();
  }

  void copy_part() {
    log_ << "copy";
    const int count = 1 + below(8);
    const Part dst = any_part(count);
    const Part src = any_part(count);
    ModelStream& own = stream_for(dst, src);
    const std::vector<Cell> values = src.values();
    apply(own, copy(dst.view, src.view, own.stream), dst, dst.cells, values, causes_in(values));
  }

  /// Several threads copy one source to different rows of one buffer, all on one stream. Their
  /// order is unknown, so the step is skipped if the source could make a copy fail.
  void copy_in_threads() {
    constexpr int threads = 3;
    log_ << "copy in threads";
    const int count = 1 + below(3);
    const Part src = any_part(count);
    ModelBuffer& target = any(buffers_);
    const std::vector<Cell> values = src.values();
    if (&target == src.buffer || causes_in(values) != 0) return;
    const int first = below(length - threads * count);
    std::vector<Part> parts;
    parts.reserve(threads);
    for (int i = 0; i < threads; ++i) parts.push_back(part_at(target, first + i * count, count, 1));
    ModelStream& own = stream_for(parts.front(), src);
    std::array<Event, threads> events;
    in_threads(threads, [&](int thread) {
      const auto i = static_cast<std::size_t>(thread);
      events.at(i) = copy(parts[i].view, src.view, own.stream);
    });
    for (std::size_t i = 0; i < parts.size(); ++i) {
      apply(own, events.at(i), parts[i], parts[i].cells, values, 0);
    }
  }

  void fill_part() {
    log_ << "fill";
    const Part dst = any_part(1 + below(8));
    ModelStream& own = stream_for(dst, dst);
    const auto value = static_cast<std::uint16_t>(random_());
    apply(own, fill(dst.view, value, own.stream), dst, dst.cells,
          std::vector(dst.cells.size(), Cell{value}), 0);
  }

  std::vector<std::int64_t> indices_into(const Part& part, std::size_t count) {
    std::vector<std::int64_t> indices(count);
    for (std::int64_t& index : indices) log_ << ' ' << (index = below(part.cells.size()));
    return indices;
  }

  void gather_rows() {
    log_ << "gather";
    const Part dst = any_part(1 + below(6));
    const Part src = any_part(1 + below(8));
    const std::vector<std::int64_t> indices = indices_into(src, dst.cells.size());
    ModelStream& own = stream_for(dst, src);
    std::vector<Cell> values;
    values.reserve(indices.size());
    for (const std::int64_t index : indices)
      values.push_back(*src.cells[static_cast<std::size_t>(index)]);
    apply(own, gather(dst.view, src.view, indices, own.stream), dst, dst.cells, values,
          causes_in(values));
  }

  void scatter_rows() {
    log_ << "scatter";
    const Part dst = any_part(1 + below(8));
    const Part src = any_part(1 + below(6), true);
    const std::vector<std::int64_t> indices = indices_into(dst, src.cells.size());
    ModelStream& own = stream_for(dst, src);
    std::vector<Cell*> targets;
    targets.reserve(indices.size());
    for (const std::int64_t index : indices)
      targets.push_back(dst.cells[static_cast<std::size_t>(index)]);
    const std::vector<Cell> values = src.values();
    apply(own, scatter(dst.view, src.view, indices, own.stream), dst, targets, values,
          causes_in(values));
  }

  /// Submits a task that either flips some bits in place or throws. On memory that the host cannot
  /// see, the task always throws.
  void run_task() {
    log_ << "task";
    const Part part = any_part(1 + below(8), true);
    ModelStream& own = any(streams_);
    std::vector<Cell> values = part.values();
    if (!part.buffer->is_on_host() || below(3) == 0) {
      log_ << " that fails on " << own.stream;
      const auto boom = [step = step_] { throw std::runtime_error(message_for(step)); };
      return apply(own, own.stream.submit({}, {part.view}, boom), part, part.cells, values,
                   Causes{1} << static_cast<unsigned>(step_));
    }
    log_ << " on " << own.stream;
    const Causes causes = causes_in(values);
    for (Cell& cell : values) cell.value ^= 0x5555U;
    const Event event = own.stream.submit({part.view}, {part.view}, [view = part.view] {
      for (std::byte& byte : view.as_writable_bytes()) byte ^= std::byte{0x55};
    });
    apply(own, event, part, part.cells, values, causes);
  }

  /// Blocks a stream with a gate, so that later work queues behind it, or opens an earlier gate.
  void hold() {
    if (!gates_.empty() && below(3) == 0) {
      log_ << "open a gate";
      return any(gates_).open();
    }
    const Stream& stream = any(streams_).stream;
    log_ << "hold " << stream;
    gates_.emplace_back(stream);
  }

  void wait_event() {
    ModelStream& own = any(streams_);
    const ModelStream& other = any(streams_);
    if (own.stream.device() != other.stream.device()) return;
    log_ << own.stream << " waits for " << other.stream;
    own.stream.wait_event(other.stream.record());
    if (own.failed == 0) own.failed = other.failed;
  }

  void recover() {
    ModelStream& own = any(streams_);
    log_ << "recover " << own.stream;
    own.stream.recover();
    own.failed = 0;
  }

  void drop() {
    ModelBuffer& buffer = any(buffers_);
    ModelStream& own = any(streams_);
    log_ << "replace " << buffer.view << " and " << own.stream;
    const Device device = buffer.view.buffer().device();
    // The old buffer is dropped first, so that the new buffer may reuse its memory.
    buffer.view = BufferView::wrap(nullptr, 0);
    buffer = new_buffer(device);
    own = {Stream(own.stream.device())};
  }

  void read_back() {
    if (below(3) > 0) return;
    log_ << "open all gates and read";
    gates_.clear();
    check(any_part(1 + below(8)));
  }

  static void check(const Part& part) {
    const std::vector<Cell> cells = part.values();
    expect(causes_in(cells), [&] {
      const Bytes bytes = read(part.view);
      const std::size_t width = part.buffer->is_wide() ? 2 : 1;
      const std::size_t row = bytes.size() / cells.size();
      for (std::size_t i = 0; i < cells.size(); ++i) {
        const std::uint8_t* first = &bytes[i * row];
        if (std::memcmp(first, &cells[i].value, width) == 0 &&
            std::memcmp(first, first + width, row - width) == 0) {
          continue;
        }
        throw std::runtime_error("row " + std::to_string(i) + " is wrong");
      }
    });
  }

  /// Checks a whole buffer, with one read for each run of rows that share the same failures.
  void check_each_run(ModelBuffer& buffer) {
    const auto unwritten = [&](int at) {
      return buffer.cells.at(static_cast<std::size_t>(at)).unwritten;
    };
    for (int first = 0, end = 1; first < length; first = end++) {
      while (end < length && unwritten(end) == unwritten(first)) ++end;
      log_ << "\nread";
      check(part_at(buffer, first, end - first, 1));
    }
  }

  static void expect(Causes causes, const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      for (int step = 0; step < steps; ++step) {
        const bool possible = (causes >> static_cast<unsigned>(step) & 1U) != 0;
        if (possible && std::string_view(error.what()).ends_with(message_for(step))) return;
      }
      throw;
    }
    if (causes != 0) throw std::runtime_error("an error was lost");
  }

  std::mt19937 random_;
  const std::int64_t row_;
  std::vector<Device> devices_;
  std::vector<ModelBuffer> buffers_;
  std::vector<ModelStream> streams_;
  std::vector<std::pair<Event, Causes>> events_;
  std::vector<Gate> gates_;
  std::ostringstream log_;
  int step_ = 0;
};

}  // namespace

::testing::AssertionResult matches_sequential_model(std::uint32_t seed,
                                                    std::span<const Device> devices) {
  Program program(seed, devices);
  try {
    program.run();
  } catch (const std::exception& error) {
    return ::testing::AssertionFailure()
           << "program " << seed << ": " << error.what() << ", after:" << program.log();
  }
  return ::testing::AssertionSuccess();
}

}  // namespace ferry::testing
