#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <tuple>

#include <ferry/ferry.hpp>

#include "commands.hpp"
#include "measure.hpp"
#include "progress.hpp"
#include "report.hpp"

namespace ferry::cli {
namespace {

constexpr std::array<std::size_t, 6> sizes{64, 4 << 10, 256 << 10, 4 << 20, 32 << 20, 256 << 20};

struct Result {
  std::string direction;
  std::size_t bytes;
  double seconds;
  double memcpy_seconds;
};

/// Returns the seconds that `memcpy` takes on one core or on all, whichever is faster.
double host_limit(std::size_t bytes) {
  return std::min(time_memcpy(bytes, 1), time_memcpy(bytes, worker_threads()));
}

/// Measures each direction at one size. Each direction reads what the one before it wrote, so
/// checking the last result checks them all.
void measure_size(const Stream& stream, std::size_t bytes, std::vector<Result>& results) {
  const Device device = stream.device();
  const double limit = host_limit(bytes);
  const auto measure = [&](const char* direction, const std::function<Event()>& submit) {
    results.push_back({direction, bytes, time_median([&] { submit().synchronize(); }), limit});
  };
  const auto hop = [&](const char* direction, const BufferView& dst, const BufferView& src) {
    measure(direction, [&] { return copy(dst, src, stream); });
  };
  const BufferView first = TypedBuffer<std::uint8_t>(device, bytes);
  const BufferView second = TypedBuffer<std::uint8_t>(device, bytes);
  const BufferView pageable = TypedBuffer<std::uint8_t>(Device::cpu(), bytes);
  constexpr std::uint8_t value = 0xA5;
  const auto wipe = [&](const BufferView& view) { fill(view, 0, stream).synchronize(); };

  wipe(second);
  measure("fill", [&] { return fill(first, value, stream); });
  hop("device to device", second, first);
  if (device.type() == DeviceType::Gpu) {
    const BufferView transfer = HostTransferBuffer({static_cast<std::int64_t>(bytes)}, DType::U8,
                                                   HostTransferPolicy::Transfer, device);
    for (const BufferView& view : {first, transfer, pageable}) wipe(view);
    hop("device to transfer buffer", transfer, second);
    hop("transfer buffer to device", first, transfer);
    hop("device to pageable", pageable, first);
    wipe(second);
    hop("pageable to device", second, pageable);
  }
  copy(pageable, second, stream);
  const auto arrived = pageable.as_bytes();
  if (arrived[0] != std::byte{value} || std::memcmp(arrived.data(), &arrived[1], bytes - 1) != 0) {
    throw std::runtime_error("bench: the " + size_text(bytes) + " that came back are wrong");
  }
}

}  // namespace

void bench(const Options& options) {
  const Stream stream(options.device());
  const std::size_t room =
      std::min({stream.device().info().max_allocation, stream.device().info().total_memory / 4,
                Device::cpu().info().total_memory / 8});
  std::vector<Result> results;
  {
    Progress progress("measuring", sizes.size());
    for (const std::size_t bytes : sizes) {
      if (bytes <= room) measure_size(stream, bytes, results);
      progress.advance(1);
    }
  }
  std::ranges::sort(results, {}, [](const Result& r) { return std::tie(r.direction, r.bytes); });
  const double round_trip = time_median([&] { stream.submit([] {}).synchronize(); });

  if (options.json) {
    Json report{{"device", stream.device().name()}, {"task_seconds", round_trip}};
    for (const auto& [direction, bytes, seconds, memcpy_seconds] : results) {
      report["transfers"].push_back({{"direction", direction},
                                     {"bytes", bytes},
                                     {"seconds", seconds},
                                     {"memcpy_seconds", memcpy_seconds}});
    }
    print_json(report);
    return;
  }
  std::vector<Row> rows{
      {"on " + stream.device().name(), "size", "latency", "bandwidth", "best memcpy"}};
  for (const auto& [direction, bytes, seconds, memcpy_seconds] : results) {
    rows.push_back({direction, size_text(bytes), time_text(seconds), rate_text(bytes, seconds),
                    rate_text(bytes, memcpy_seconds)});
  }
  rows.push_back({"empty task", "", time_text(round_trip)});
  print_table("<>>>>", rows);
  std::cout
      << "\nEach is submitted and waited for. \"best memcpy\" is the host's, on one core or all.\n";
}

}  // namespace ferry::cli
