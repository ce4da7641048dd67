#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <ferry/checkpoint.hpp>

namespace ferry::cli {

using Json = nlohmann::ordered_json;

/// Prints the report in ASCII, so that a name from a file cannot send escape codes to a terminal.
void print_json(const Json& report);

/// Prints one line to standard error.
void warn(std::string_view message);

using Checksums = std::map<std::string, std::uint64_t>;

/// Describes the tensors as a JSON list, with the checksum of each that has one.
Json tensors_to_json(const std::vector<TensorInfo>& tensors, const Checksums& checksums = {});

/// "522.7 MiB"
std::string size_text(std::size_t bytes);
/// "1.25 ms"
std::string time_text(double seconds);
/// "11.3 GB/s"
std::string rate_text(std::size_t bytes, double seconds);
/// "1 tensor", "160 tensors"
std::string count_text(std::size_t count, std::string_view noun);

using Row = std::vector<std::string>;

/// Prints columns of text. `alignment` has a '<' or a '>' for each.
void print_table(std::string_view alignment, const std::vector<Row>& rows);

}  // namespace ferry::cli
