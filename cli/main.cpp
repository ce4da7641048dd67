#include <algorithm>
#include <charconv>
#include <csignal>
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

int complain(int status, const std::string& message) {
  std::cerr << "ferry: " << printable(message) << '\n';
  return status;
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

auto sets(bool& flag) {
  return [&flag](std::string_view /*nothing*/) { flag = true; };
}

template <class Value, class Parse = std::identity>
auto stores(Value& value, Parse convert = {}) {
  return [&value, convert](std::string_view text) { value = convert(text); };
}

std::vector<Command> commands_for(Options& options) {
  const auto command = [&](std::string_view name, void (*function)(const Options&),
                           std::string_view summary, std::vector<Parameter> parameters) {
    parameters.push_back({"--json", "", "Print JSON instead of text", sets(options.json)});
    parameters.push_back(
        {"--trace", "FILE", "Write a timeline that Perfetto opens", stores(options.trace)});
    return Command{name, summary, [function, &options] { function(options); },
                   std::move(parameters)};
  };
  const Parameter path{"", "PATH", "A safetensors or GGUF file, an index, or a folder",
                       stores(options.path), true};
  const Parameter variant{"--variant", "NAME",
                          "In a folder, such as fp16 for model.fp16.safetensors",
                          stores(options.opening.variant)};
  const Parameter revision{"--revision", "NAME", "A branch, a tag or a commit; by default, main",
                           stores(options.opening.revision)};
  const Parameter device{"--device", "DEVICE", "Such as cpu, gpu or cuda:0; by default, the best",
                         stores(options.chosen_device, Device::parse)};
  const Parameter dtype{"--dtype", "DTYPE", "Cast the floating tensors to this, such as bf16",
                        stores(options.loading.dtype, parse_floating_dtype)};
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
  const Parameter passes{"--passes", "N", "How many times to sweep it; by default, 2",
                         stores(options.passes, parse_count)};
  return {
      command("demo", demo, "Write a small checkpoint, load it, verify it and time it", {device}),
      command("devices", list_devices, "List the devices, and say why any back end is missing", {}),
      command("inspect", inspect, "List a checkpoint's tensors and metadata",
              {path, variant, revision}),
      command("load", load, "Load a checkpoint onto a device and report the speed",
              {path, variant, revision, device, dtype, read, verify}),
      command("page", page, "Sweep a checkpoint layer by layer under a budget",
              {path, variant, revision, device_budget, host_budget, passes, device, dtype, read,
               verify}),
      command("bench", bench, "Measure bandwidth and latency by size and direction", {device})};
}

/// A file of the checkpoint may have any name, or be reached through a link.
void check_trace_is_no_input(const Options& options) {
  std::error_code absent;
  if (options.path.empty() || !std::filesystem::exists(options.trace, absent)) return;
  const auto refuse_if_same = [&](const std::filesystem::path& input) {
    if (!std::filesystem::equivalent(input, options.trace, absent)) return;
    throw UsageError("--trace would write over " + input.string() + ", which is being read");
  };
  refuse_if_same(options.path);
  const Checkpoint checkpoint = Checkpoint::open(options.path, options.opening);
  refuse_if_same(checkpoint.path());
  std::ranges::for_each(checkpoint.files(), refuse_if_same);
}

void run(const Command& command, const Options& options) {
  if (!simd_warning().empty()) warn(simd_warning());
  if (!options.trace.empty()) {
    check_trace_is_no_input(options);
    stop_trace();  // The flag comes before the environment.
    start_trace(options.trace);
  }
  command.run();
  stop_trace();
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
    run(*command, options);
  }
  return std::cout.flush() ? 0 : complain(failed, "cannot write to standard output");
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
