#include "command_line.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>

namespace ferry::cli {
namespace {

std::string_view label(const Parameter& parameter) {
  return parameter.name.empty() ? parameter.placeholder : parameter.name;
}

std::string synopsis(const Parameter& parameter) {
  if (parameter.name.empty() || parameter.placeholder.empty()) return std::string(label(parameter));
  return fmt::format("{} {}", parameter.name, parameter.placeholder);
}

std::string entry(std::string_view term, std::string_view meaning) {
  return fmt::format("  {:<23}{}\n", term, meaning);
}

class Parser {
 public:
  Parser(const Command& command, std::span<const std::string_view> arguments)
      : command_(command), left_(arguments) {}

  void run() {
    bool only_positions = false;
    while (const std::optional<std::string_view> argument = next()) {
      if (only_positions || !argument->starts_with('-') || argument == "-") {
        take_position(*argument);
      } else if (argument == "--") {
        only_positions = true;
      } else {
        take_option(*argument);
      }
    }
    for (const Parameter& parameter : command_.parameters) {
      if (parameter.required && !given_.contains(&parameter)) {
        throw UsageError(fmt::format("{} is required", label(parameter)));
      }
    }
  }

 private:
  std::optional<std::string_view> next() {
    if (left_.empty()) return std::nullopt;
    return std::exchange(left_, left_.subspan(1)).front();
  }

  void take_position(std::string_view value) {
    const auto found = std::ranges::find_if(command_.parameters, [&](const Parameter& parameter) {
      return parameter.name.empty() && !given_.contains(&parameter);
    });
    if (found == command_.parameters.end()) {
      const bool may_have_secrets = value.find("://") != std::string_view::npos;
      throw UsageError(fmt::format("{} does not expect the argument {}", command_.name,
                                   may_have_secrets ? "that is a URL" : value));
    }
    give(*found, value);
  }

  void take_option(std::string_view argument) {
    const std::string_view name = argument.substr(0, argument.find('='));
    const auto found = std::ranges::find(command_.parameters, name, &Parameter::name);
    if (found == command_.parameters.end()) {
      throw UsageError(fmt::format("{} has no option {}", command_.name, name));
    }
    const bool is_joined = name.size() < argument.size();
    if (found->placeholder.empty()) {
      if (is_joined) throw UsageError(fmt::format("{} takes no value", name));
      return give(*found, {});
    }
    const std::optional value = is_joined ? argument.substr(name.size() + 1) : next();
    if (!value || (!is_joined && value->starts_with("--"))) {
      throw UsageError(fmt::format("{} needs a {}", name, found->placeholder));
    }
    give(*found, *value);
  }

  void give(const Parameter& parameter, std::string_view value) {
    if (!given_.insert(&parameter).second && !parameter.placeholder.empty()) {
      throw UsageError(fmt::format("{} is given twice", label(parameter)));
    }
    try {
      parameter.take(value);
    } catch (const std::exception& error) {
      throw UsageError(fmt::format("{}: {}", label(parameter), error.what()));
    }
  }

  const Command& command_;
  std::span<const std::string_view> left_;
  std::set<const Parameter*> given_;
};

}  // namespace

void parse(const Command& command, std::span<const std::string_view> arguments) {
  Parser(command, arguments).run();
}

bool asks_for_help(std::span<const std::string_view> arguments) {
  return std::any_of(
      arguments.begin(), std::ranges::find(arguments, "--"),
      [](std::string_view argument) { return argument == "--help" || argument == "-h"; });
}

std::string help_for(const Command& command) {
  std::string usage = fmt::format("Usage: ferry {}", command.name);
  std::string entries;
  for (const Parameter& parameter : command.parameters) {
    if (parameter.required) usage += ' ' + synopsis(parameter);
    entries += entry(synopsis(parameter), parameter.help);
  }
  return fmt::format("{}.\n\n{} [OPTION...]\n\n{}{}", command.summary, usage, entries,
                     entry("-h, --help", "Print this"));
}

std::string help_for(std::span<const Command> commands) {
  std::string text = "Usage: ferry COMMAND [ARGUMENT...]\n\n";
  for (const Command& command : commands) text += entry(command.name, command.summary);
  return text + '\n' + entry("-h, --help", "Print this, or after a command, its options") +
         entry("--version", "Print the version");
}

}  // namespace ferry::cli
