#include <algorithm>
#include <charconv>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string>

#include <ferry/checkpoint.hpp>
#include <ferry/device.hpp>
#include <ferry/error.hpp>
#include <ferry/parse.hpp>
#include <ferry/trace.hpp>
#include <ferry/version.hpp>

#include "command_line.hpp"
#include "commands.hpp"
#include "report.hpp"

namespace ferry::cli {
namespace {

constexpr int failed = 1;
constexpr int wrong_usage = 2;
/// `ferry diff` exits as `cmp` does: 1 if the inputs differ, and 2 if it fails.
constexpr int differ = 1;
constexpr int failed_to_compare = 2;

int complain(int status, const std::string& message) {
  std::cerr << "ferry: " << printable(message) << '\n';
  return status;
}

void flush_output() {
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
}

DType parse_floating_dtype(std::string_view text) {
  const DType dtype = parse_dtype(text);
  if ((dtype >= DType::F16 && dtype <= DType::F64) ||
      (dtype >= DType::F8E4M3 && dtype <= DType::F8E8M0)) {
    return dtype;
  }
  throw UsageError("floating tensors can be cast to a dtype such as bf16, not to " +
                   to_string(dtype));
}

std::size_t parse_count(std::string_view text) {
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc() && end == text.end() && count > 0) return count;
  throw UsageError("expected a whole number above 0, not " + std::string(text));
}

double parse_tolerance(std::string_view text) {
  const std::string terminated(text);
  char* end = nullptr;
  const double tolerance = std::strtod(terminated.c_str(), &end);
  if (!text.empty() && *end == '\0' && std::isfinite(tolerance) && tolerance >= 0) return tolerance;
  throw UsageError("expected a number of 0 or more, such as 1e-3, not " + terminated);
}

auto sets(bool& flag) {
  return [&flag](std::string_view /*nothing*/) { flag = true; };
}

template <class Value, class Parse = std::identity>
auto stores(Value& value, Parse convert = {}) {
  return [&value, convert](std::string_view text) { value = convert(text); };
}

std::vector<Command> commands_for(Options& options) {
  const auto with_common = [&](std::vector<Parameter> parameters) {
    parameters.push_back({"--json", "", "Print JSON instead of text", sets(options.json)});
    parameters.push_back(
        {"--trace", "FILE", "Write a timeline that Perfetto opens", stores(options.trace)});
    return parameters;
  };
  const auto command = [&](std::string_view name, void (*function)(const Options&),
                           std::string_view summary, std::vector<Parameter> parameters) {
    const auto run = [function, &options] {
      function(options);
      return 0;
    };
    return Command{name, summary, run, with_common(std::move(parameters))};
  };
  const auto checkpoint = [](std::string_view placeholder, std::string& location) {
    return Parameter{"", placeholder, "A checkpoint's file, index, folder or URL", stores(location),
                     true};
  };
  const Parameter path = checkpoint("PATH", options.path);
  const Parameter destination{"", "DST", "A folder, or a name that ends in .safetensors",
                              stores(options.destination), true};
  const Parameter variant{"--variant", "NAME",
                          "In a folder, such as fp16 for model.fp16.safetensors",
                          stores(options.opening.variant)};
  const Parameter revision{"--revision", "NAME", "A branch, a tag or a commit; by default, main",
                           stores(options.opening.revision)};
  const Parameter device{"--device", "DEVICE", "Such as cpu, gpu or cuda:0; by default, the best",
                         stores(options.chosen_device, Device::parse)};
  const Parameter dtype{"--dtype", "DTYPE", "Cast the floating tensors to this, such as bf16",
                        stores(options.loading.dtype, parse_floating_dtype)};
  const Parameter dequantize{"--dequantize", "", "Decode quantised weights",
                             sets(options.loading.dequantize)};
  const Parameter only{"--only", "REGEX", "Only the tensors whose names have a match",
                       stores(options.only, parse_name_filter)};
  const Parameter sort{"--sort", "", "List by name, with layer 2 before layer 10",
                       sets(options.sort)};
  const Parameter max_shard_size{"--max-shard-size", "SIZE", "Write shards of at most this size",
                                 stores(options.max_shard_size, parse_size)};
  const Parameter atol{"--atol", "NUMBER", "The difference that values may have; by default, 0",
                       stores(options.atol, parse_tolerance)};
  const Parameter rtol{"--rtol", "NUMBER", "More of it, as a fraction of B's value; by default, 0",
                       stores(options.rtol, parse_tolerance)};
  const Parameter read{"--read", "MODE",
                       "auto (the default), direct, mapped, buffered or zero-copy",
                       stores(options.loading.read, parse_read_mode)};
  const Parameter verify{"--verify", "", "Read every tensor back, and compare it with the file",
                         sets(options.verify)};
  const Parameter device_budget{"--device-budget", "SIZE",
                                "The most that may be on the device, such as 512MiB",
                                stores(options.paging.device_budget, parse_size), true};
  const Parameter host_budget{"--host-budget", "SIZE",
                              "The most that may be kept in host memory; by default, 0",
                              stores(options.paging.host_budget, parse_size)};
  const Parameter policy{"--policy", "POLICY", "auto (the default), sequence, frequency or recency",
                         stores(options.paging.policy, parse_pager_policy)};
  const Parameter passes{"--passes", "N", "How many times to sweep it; by default, 2",
                         stores(options.passes, parse_count)};
  return {
      command("demo", demo, "Write a small checkpoint, load it, verify it and time it", {device}),
      command("devices", list_devices, "List the devices, and say why any back end is missing", {}),
      command("inspect", inspect, "List a checkpoint's tensors and metadata",
              {path, variant, revision, only, sort}),
      command("load", load, "Load a checkpoint onto a device and report the speed",
              {path, variant, revision, device, dtype, dequantize, read, verify}),
      command("page", page, "Sweep a checkpoint layer by layer under a budget",
              {path, variant, revision, device_budget, host_budget, policy, passes, device, dtype,
               dequantize, read, verify}),
      command("convert", convert, "Write any checkpoint as safetensors",
              {checkpoint("SRC", options.path), destination, variant, revision, dtype, dequantize,
               max_shard_size, only}),
      Command{"diff", "Say how two checkpoints differ",
              [&options] { return diff(options) ? 0 : differ; },
              with_common({checkpoint("A", options.path), checkpoint("B", options.other_path),
                           variant, revision, atol, rtol, dequantize}),
              failed_to_compare},
      command("bench", bench, "Measure bandwidth and latency by size and direction", {device})};
}

/// Throws if `--trace` names a file of the checkpoint at `path`. The checkpoint is opened to find
/// its files, which may have any names or be reached through links.
void check_trace_is_not_in(const std::string& path, const Options& options) {
  std::error_code absent;
  if (path.empty() || !std::filesystem::exists(options.trace, absent)) return;
  const auto refuse_if_same = [&](const std::filesystem::path& input) {
    if (!std::filesystem::equivalent(input, options.trace, absent)) return;
    throw UsageError("--trace would write over " + input.string() + ", which is being read");
  };
  refuse_if_same(path);
  const Checkpoint checkpoint = Checkpoint::open(path, options.opening);
  refuse_if_same(checkpoint.path());
  std::ranges::for_each(checkpoint.files(), refuse_if_same);
}

int run(const Command& command, const Options& options) {
  if (!simd_warning().empty()) warn(simd_warning());
  try {
    if (!options.trace.empty()) {
      check_trace_is_not_in(options.path, options);
      check_trace_is_not_in(options.other_path, options);
      stop_trace();  // The flag overrides a trace that FERRY_TRACE started.
      start_trace(options.trace);
    }
    const int status = command.run();
    stop_trace();
    flush_output();
    return status;
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    return complain(command.status_on_failure, error.what());
  }
}

int run(std::span<const std::string_view> arguments) {
  Options options;
  const std::vector<Command> commands = commands_for(options);
  const std::string overview =
      "Moves tensors between files, host memory and accelerators.\n\n" + help_for(commands);
  if (arguments.empty()) {
    std::cerr << overview;
    return wrong_usage;
  }

  const auto command = std::ranges::find(commands, arguments.front(), &Command::name);
  if (asks_for_help(arguments)) {
    std::cout << (command == commands.end() ? overview : help_for(*command));
  } else if (arguments.front() == "--version") {
    std::cout << "ferry " << version() << '\n';
  } else if (command == commands.end()) {
    throw UsageError("there is no command " + std::string(arguments.front()));
  } else {
    parse(*command, arguments.subspan(1));
    return run(*command, options);
  }
  flush_output();
  return 0;
}

}  // namespace

Checkpoint open_checkpoint(const std::string& path, const Options& options) {
  Checkpoint checkpoint = Checkpoint::open(path, options.opening);
  std::ranges::for_each(checkpoint.warnings(), warn);
  return checkpoint;
}

}  // namespace ferry::cli

int main(int argc, char** argv) {
  using namespace ferry::cli;
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // So a write past `ulimit -f` is an error.
  try {
    return run(std::vector<std::string_view>(argv + 1, argv + argc));
  } catch (const UsageError& error) {
    return complain(wrong_usage, std::string(error.what()) + "; see --help");
  } catch (const std::exception& error) {
    return complain(failed, error.what());
  }
}
