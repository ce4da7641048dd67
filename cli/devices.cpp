#include <iostream>

#include "commands.hpp"
#include "report.hpp"

namespace ferry::cli {
namespace {

Json to_json(const Device& device) {
  const DeviceInfo& info = device.info();
  return {{"name", device.name()},
          {"description", info.description},
          {"hardware", info.hardware},
          {"total_memory", info.total_memory},
          {"max_allocation", info.max_allocation},
          {"alignment", info.alignment},
          {"clock", to_string(info.clock)}};
}

Row to_row(const Device& device) {
  const DeviceInfo& info = device.info();
  return {device.name(), info.description + (info.hardware ? "" : " (software)"),
          size_text(info.total_memory), size_text(info.max_allocation), to_string(info.clock)};
}

}  // namespace

void list_devices(const Options& options) {
  const std::vector<BackendStatus> statuses = backends();
  if (options.json) {
    Json report{{"best", Device::best().name()},
                {"simd", simd_level()},
                {"threads", worker_threads()},
                {"devices", Json::array()},
                {"missing", Json::array()}};
    for (const auto& [name, working, problem] : statuses) {
      for (const Device& device : working) report["devices"].push_back(to_json(device));
      if (!problem.empty()) report["missing"].push_back({{"backend", name}, {"reason", problem}});
    }
    print_json(report);
    return;
  }

  std::vector<Row> rows{{"device", "description", "memory", "largest buffer", "clock"}};
  std::vector<Row> notes{
      {"best", Device::best().name()},
      {"kernels", std::string(simd_level()) + " on " + count_text(worker_threads(), "thread")}};
  for (const auto& [name, working, problem] : statuses) {
    for (const Device& device : working) rows.push_back(to_row(device));
    if (!problem.empty()) notes.push_back({name, "missing: " + problem});
  }
  print_table("<<>><", rows);
  std::cout << '\n';
  print_table("<<", notes);
}

}  // namespace ferry::cli
