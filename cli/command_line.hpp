#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

/// Parses `PROGRAM COMMAND [ARGUMENT...]`, and writes its help. This is not a dependency because
/// `pip install` must build the command from PyPI alone, which has no such C++ library.
namespace ferry::cli {

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Parameter {
  std::string_view name;         ///< Such as "--device". Empty for a positional parameter.
  std::string_view placeholder;  ///< Such as "DEVICE". Empty for a flag.
  std::string_view help;
  /// Receives the argument. Any exception from it is reported as a `UsageError`.
  std::function<void(std::string_view)> take;
  bool required = false;
};

struct Command {
  std::string_view name;
  std::string_view summary;
  std::function<int()> run;  ///< Gives the exit status.
  std::vector<Parameter> parameters;
  int status_on_failure = 1;
};

/// Gives each parameter its argument, from `--name value`, `--name=value` or its position. All
/// arguments after `--` are positional. Throws `UsageError`.
void parse(const Command& command, std::span<const std::string_view> arguments);

/// Whether the arguments ask for help, whatever else is wrong with them.
[[nodiscard]] bool asks_for_help(std::span<const std::string_view> arguments);

[[nodiscard]] std::string help_for(const Command& command);
[[nodiscard]] std::string help_for(std::span<const Command> commands);

}  // namespace ferry::cli
