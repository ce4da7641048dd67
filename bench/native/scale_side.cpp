// Work of a given size, to see how its time grows, and a sweep over layers with and without a
// pager.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/ferry.hpp>

#include "timing.hpp"

namespace {

void require(bool holds) {
  if (!holds) throw std::runtime_error("wrong bytes");
}

/// Fills and casts that take turns on two streams.
void run_operations(std::size_t count) {
  const ferry::Stream stream(ferry::Device::cpu());
  const ferry::Stream other(stream.device());
  const ferry::TypedBuffer<int> from(stream.device(), 1);
  const ferry::TypedBuffer<double> to(stream.device(), 1);
  for (std::size_t i = 0; i < count / 2; ++i) {
    from.fill_async(static_cast<int>(i), other);
    ferry::copy(to, from, stream);
  }
  double last = 0;
  to.copy_to_host({&last, 1});
  require(static_cast<std::size_t>(last) == count / 2 - 1);
}

void use_views(std::size_t count) {
  const ferry::Stream stream(ferry::Device::cpu());
  const ferry::TypedBuffer<std::int64_t> numbers(stream.device(), count);
  std::vector<ferry::BufferView> views;
  views.reserve(count);
  for (std::int64_t i = 0; std::cmp_less(i, count); ++i) {
    ferry::fill(views.emplace_back(numbers.view().sliced(0, i, i + 1)), i, stream);
  }
  std::vector<std::int64_t> values(count);
  numbers.copy_to_host(values);
  for (std::size_t i = 0; i < count; ++i) require(std::cmp_equal(values[i], i));
}

void use_streams(std::size_t count) {
  const ferry::TypedBuffer<std::size_t> last(ferry::Device::cpu(), 1);
  std::vector<ferry::Stream> streams;
  streams.reserve(count);
  for (std::size_t i = 0; i < count; ++i) last.fill_async(i, streams.emplace_back(last.device()));
  for (const ferry::Stream& stream : streams) stream.synchronize();
  std::size_t value = 0;
  last.copy_to_host({&value, 1});
  require(value == count - 1);
}

/// Fills the first half of a tensor and copies it to the second, in memory that is not fresh.
double time_tensor(std::int64_t repeats, std::size_t size) {
  const ferry::Stream stream(ferry::Device::cpu());
  const ferry::HostTransferBuffer tensor({size}, ferry::DType::U8,
                                         ferry::HostTransferPolicy::Transfer, stream.device());
  ferry::fill(tensor, 0, stream).synchronize();
  return bench::time_calls(repeats, [&] {
    ferry::fill({tensor, 0, size / 2}, std::uint8_t{7}, stream);
    ferry::copy({tensor, size / 2, size / 2}, {tensor, 0, size / 2}, stream);
    require(tensor.as_bytes().back() == std::byte{7});
  });
}

/// Stands for a layer's computation: one core reads its weights `rounds` times.
std::uint64_t compute(std::span<const std::byte> weights, std::int64_t rounds) {
  std::uint64_t state = 0;
  for (std::int64_t round = 0; round < rounds; ++round) {
    for (std::size_t at = 0; at + sizeof state <= weights.size(); at += sizeof state) {
      std::uint64_t word = 0;
      std::memcpy(&word, &weights[at], sizeof word);
      state = state * 0x9E3779B97F4A7C15U + word;
    }
  }
  return state;
}

}  // namespace

extern "C" {

double time_at_scale(std::int64_t repeats, const char* work, std::size_t size) {
  const std::string_view name = work;
  if (name == "tensor") return time_tensor(repeats, size);
  if (name == "views") return bench::time_calls(repeats, [&] { use_views(size); });
  if (name == "streams") return bench::time_calls(repeats, [&] { use_streams(size); });
  return bench::time_calls(repeats, [&] { run_operations(size); });
}

double time_open(std::int64_t repeats, const char* path, std::size_t tensors) {
  return bench::time_calls(
      repeats, [&] { require(ferry::Checkpoint::open(path).tensors().size() == tensors); });
}

/// Times acquisitions at random among `groups` small blocks, half of which fit, in a warm pager.
double time_acquisitions(std::int64_t repeats, std::size_t groups) {
  constexpr std::size_t size = 64;
  const ferry::Stream stream(ferry::Device::cpu());
  const ferry::Pager pager(stream.device(), {.device_budget = groups / 2 * size});
  for (std::size_t i = 0; i < groups; ++i) pager.add(std::to_string(i), {size}, ferry::DType::U8);
  std::mt19937_64 random(groups);
  const auto acquire = [&] {
    const std::string key = std::to_string(random() % groups);
    const ferry::Lease lease = pager.acquire(key, stream, ferry::LeaseMode::ReadOnly);
    require(lease.view().as_bytes().back() == std::byte{0});
  };
  bench::time_calls(static_cast<std::int64_t>(groups), acquire);
  return bench::time_calls(repeats, acquire);
}

/// Times passes over a checkpoint's tensors, through a pager if there is a `budget`, once the order
/// is known. Gives what one pass computed, and the bytes that it moved.
double time_passes(std::int64_t passes, const char* path, std::size_t budget, std::int64_t rounds,
                   std::uint64_t* result, std::size_t* moved) {
  const ferry::Stream stream(ferry::Device::cpu());
  const auto checkpoint = ferry::Checkpoint::open(path);
  const ferry::Pager pager(stream.device(), {.device_budget = budget});
  ferry::Checkpoint::Arrays resident;
  if (budget == 0) resident = checkpoint.load(stream);
  for (const ferry::TensorInfo& tensor : checkpoint.tensors()) {
    if (budget > 0) pager.add(tensor.name, checkpoint, {tensor.name});
  }
  const auto run = [&](const ferry::BufferView& weights) {
    stream.submit({weights}, {}, [=] { *result += compute(weights.as_bytes(), rounds); });
  };
  const auto pass = [&] {
    *result = 0;
    for (const ferry::TensorInfo& tensor : checkpoint.tensors()) {
      budget > 0 ? run(pager.acquire(tensor.name, stream).view()) : run(resident.at(tensor.name));
    }
    stream.synchronize();
  };
  bench::time_calls(2, pass);
  const std::size_t before = pager.stats().bytes_to_device;
  const double seconds = bench::time_calls(passes, pass);
  *moved = (pager.stats().bytes_to_device - before) / static_cast<std::size_t>(passes);
  return seconds;
}

}  // extern "C"
