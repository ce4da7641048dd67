#include "report.hpp"

#include <algorithm>
#include <array>
#include <iostream>

#include <fmt/format.h>

namespace ferry::cli {
namespace {

/// A column is padded to its longest cell, but one very long name does not widen every line.
constexpr std::size_t widest_column = 80;

}  // namespace

void print_json(const Json& report) {
  std::cout << report.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n';
}

void warn(std::string_view message) {
  std::cerr << "ferry: warning: " << printable(message) << '\n';
}

Json tensors_to_json(const std::vector<TensorInfo>& tensors, const Checksums& checksums) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json entry{{"name", tensor.name},
               {"dtype", tensor.dtype_name},
               {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
               {"nbytes", tensor.nbytes}};
    if (const auto found = checksums.find(tensor.name); found != checksums.end()) {
      entry["xxh3"] = fmt::format("{:016x}", found->second);
    }
    list.push_back(std::move(entry));
  }
  return list;
}

std::string size_text(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  auto size = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
  return fmt::format("{:.4g} {}", size, units.at(unit));
}

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.1f} ms", seconds * 1e3);
  return fmt::format("{:.2f} us", seconds * 1e6);
}

std::string rate_text(std::size_t bytes, double seconds) {
  return fmt::format("{:.2f} GB/s", static_cast<double>(bytes) / seconds / 1e9);
}

std::string count_text(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_table(std::string_view alignment, const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::clamp(printable(row[column]).size(), widths[column], widest_column);
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      line += alignment[column] == '<' ? fmt::format("{:<{}}  ", cell, widths[column])
                                       : fmt::format("{:>{}}  ", cell, widths[column]);
    }
    std::cout << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

}  // namespace ferry::cli
