#include "cuda_sim/driver/launch.hpp"

#include <algorithm>
#include <mutex>
#include <span>
#include <utility>

#include "cuda_sim/driver/hazards.hpp"
#include "cuda_sim/driver/violations.hpp"

namespace ferry::sim {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Kernel> kernels;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::uint64_t volume(Dim3 extent) { return std::uint64_t{extent.x} * extent.y * extent.z; }

Dim3 position(std::uint64_t index, Dim3 extent) {
  return {static_cast<unsigned>(index % extent.x),
          static_cast<unsigned>(index / extent.x % extent.y),
          static_cast<unsigned>(index / extent.x / extent.y)};
}

/// Collects ranges from millions of requests, most of which repeat or continue a recent one.
class RangeSet {
 public:
  using Range = std::pair<std::size_t, std::size_t>;

  /// Returns false only if the range was in the set already.
  bool add(std::size_t begin, std::size_t end) {
    for (auto& [first, last] :
         std::span(ranges_).last(std::min(recent, ranges_.size() - sorted_))) {
      if (first <= begin && end <= last) return false;
      if (end < first || last < begin) continue;
      first = std::min(first, begin);
      last = std::max(last, end);
      return true;
    }
    ranges_.emplace_back(begin, end);
    if (ranges_.size() > 2 * sorted_ + 1024) merged();
    return true;
  }

  const std::vector<Range>& merged() {
    const auto unsorted = ranges_.begin() + static_cast<std::ptrdiff_t>(sorted_);
    if (!std::is_sorted(unsorted, ranges_.end())) std::sort(unsorted, ranges_.end());
    std::vector<Range> all(ranges_.size());
    std::merge(ranges_.begin(), unsorted, unsorted, ranges_.end(), all.begin());
    sorted_ = 0;
    for (const Range& range : all) {
      if (sorted_ > 0 && range.first <= ranges_[sorted_ - 1].second) {
        ranges_[sorted_ - 1].second = std::max(ranges_[sorted_ - 1].second, range.second);
      } else {
        ranges_[sorted_++] = range;
      }
    }
    ranges_.resize(sorted_);
    return ranges_;
  }

 private:
  static constexpr std::size_t recent = 4;

  std::vector<Range> ranges_;
  std::size_t sorted_ = 0;  // The number of ranges at the front that are sorted and disjoint.
};

/// Checks and collects the ranges that a kernel's threads ask for.
class Footprint final : public KernelThread {
 public:
  Footprint(const Memory& memory, const Context& context) : memory_(memory), context_(context) {}

  void track(Operation& operation) {
    for (Window& window : windows_) {
      for (const auto& [begin, end] : window.used.merged()) {
        const Span span{window.allocation, window.allocation->base + begin, end - begin};
        if (window.writes) Hazards::note_write(span);
        Hazards::track(operation, span, window.writes);
      }
    }
  }

 private:
  /// The reads, or the writes, of one allocation.
  struct Window {
    std::shared_ptr<Allocation> allocation;
    bool writes;
    RangeSet used;
  };

  void* translate(std::uint64_t address, std::size_t size, std::size_t alignment,
                  bool writes) override {
    if (size == 0) return nullptr;
    if (address % alignment != 0) {
      reject(Rule::Alignment, CUDA_ERROR_MISALIGNED_ADDRESS,
             text(hex(address), " is not a multiple of ", alignment));
    }
    Window& window = window_for(address, size, writes);
    Allocation& allocation = *window.allocation;
    const std::size_t begin = address - allocation.device_base;
    const bool repeated = !window.used.add(begin, begin + size);
    if (!allocation.device_bytes) return pointer_to(allocation.base + begin);
    return allocation.device_bytes->expose(begin, repeated ? 0 : size);
  }

  Window& window_for(Address address, std::size_t size, bool writes) {
    for (Window& window : windows_) {
      const std::size_t offset = address - window.allocation->device_base;
      const std::size_t limit = window.allocation->size;
      if (window.writes == writes && offset < limit && size <= limit - offset) return window;
    }
    try {
      const Span span = memory_.locate_on(context_, address, size);
      if (writes && span.allocation->read_only) {
        reject(Rule::Bounds, CUDA_ERROR_ILLEGAL_ADDRESS, text(hex(address), " is read-only"));
      }
      return windows_.emplace_back(Window{span.allocation, writes, {}});
    } catch (Refusal& refusal) {
      refusal.code = CUDA_ERROR_ILLEGAL_ADDRESS;
      throw;
    }
  }

  const Memory& memory_;
  const Context& context_;
  std::vector<Window> windows_;
};

}  // namespace

Operation::Progress Launch::operator()(Operation& operation) const {
  Footprint thread(*memory, *context);
  thread.grid_dim = grid;
  thread.block_dim = block;
  const std::uint64_t blocks = volume(grid);
  const std::uint64_t threads = volume(block);
  for (std::uint64_t b = 0; b < blocks; ++b) {
    thread.block_index = position(backwards ? blocks - 1 - b : b, grid);
    for (std::uint64_t t = 0; t < threads; ++t) {
      thread.thread_index = position(backwards ? threads - 1 - t : t, block);
      kernel.body(thread, parameters.data());
    }
  }
  thread.track(operation);
  return {blocks * threads};
}

void add_kernel(const std::string& name, Kernel kernel) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels[name] = std::move(kernel);
}

std::optional<Kernel> find_kernel(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().kernels.find(name);
  return found == registry().kernels.end() ? std::nullopt : std::optional(found->second);
}

std::string ptx_declaring(const std::string& name, const std::string& version) {
  const Kernel kernel = find_kernel(name).value();
  std::string list;
  for (std::size_t index = 0; const std::size_t size : kernel.parameter_sizes) {
    list += text(index == 0 ? "" : ", ", ".param .b8 p", index, "[", size, "]");
    ++index;
  }
  return text(".version ", version, "\n.target sm_75\n.address_size 64\n.visible .entry ", name,
              "(", list, ") { ret; }\n");
}

}  // namespace ferry::sim
