// The only file that includes CLI11, which is slow to compile.
#include "cli/command_line.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/version.h"

namespace epochcast::cli {
namespace {

Exit PrintHelp(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  return Exit(0);
}

std::string Overview(const Verbs& verbs) {
  std::string text = "Leader epochs and durable broadcast.\n\nUsage: epochcast VERB [OPTIONS]\n\nVerbs:\n";
  for (const auto& verb : verbs) absl::StrAppendFormat(&text, "  %-11s%s\n", verb->help().name, verb->help().summary);
  return text + R"(
Examples:
  epochcast dev                 Run a local cluster, and then in another terminal:
  epochcast broadcast hello
  epochcast subscribe

`epochcast VERB --help` describes a verb, and `epochcast --version` prints the version.
)";
}

const CLI::Option* Register(const Flag& flag, CLI::App& app) {
  std::string help = flag.help;
  if (flag.required) help += " (required)";
  if (!flag.variable.empty()) absl::StrAppend(&help, " [$", flag.variable, "]");
  const bool positional = !flag.name.starts_with('-');
  if (!positional && flag.value_name.empty()) return app.add_flag(flag.name)->description(help);

  CLI::Option* option = app.add_option(flag.name)->description(help)->type_name(positional ? "" : flag.value_name);
  if (flag.repeated) option->take_all();
  return option;
}

std::string Inherited(const Flag& flag) {
  const char* value = flag.variable.empty() ? nullptr : std::getenv(flag.variable.c_str());
  return value == nullptr || Unwrapped(value).empty() ? "" : value;
}

absl::Status Parse(const Flag& flag, const std::string& value) {
  if (flag.value_name != "DIR" && flag.value_name != "FILE" && flag.value_name != "BACKUP") {
    return flag.parse(flag.typed ? value : Unwrapped(value));
  }
  const absl::StatusOr<std::string> path = MeantPath(value);
  return path.ok() ? flag.parse(*path) : path.status();
}

absl::Status Assign(Flag& flag, std::vector<std::string> values) {
  if (const std::string inherited = Inherited(flag); !flag.typed && !inherited.empty()) {
    values = flag.repeated ? SplitList(Unwrapped(inherited)) : std::vector<std::string>{inherited};
  }
  if (values.empty() && flag.required) return absl::InvalidArgumentError(flag.name + " is required");
  for (const std::string& value : values) {
    if (const absl::Status status = Parse(flag, value); !status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(flag.typed ? flag.name : flag.variable, ": ", status.message()));
    }
  }
  return absl::OkStatus();
}

// Other verbs read or set the first three, and Kubernetes makes the rest for a service that is named after us.
bool IsForAnotherProgram(const std::string& name) {
  return name == "EPOCHCAST_ENDPOINTS" || name == "EPOCHCAST_TOKEN" || name == "EPOCHCAST_FENCE" ||
         absl::StrContains(name, "_SERVICE_") || absl::StrContains(name, "_PORT");
}

// Refuses a misspelt variable whose flag has no other value. A node also names the rest of those that it ignores.
absl::Status CheckVariables(Flags& flags, bool name_the_ignored) {
  std::vector<std::string> known;
  for (const Flag& flag : flags.all()) {
    if (!flag.variable.empty()) known.push_back(flag.variable);
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    const std::string meant = MeantVariable(name, known);
    const auto flag = std::ranges::find(flags.all(), meant, &Flag::variable);
    if (!meant.empty() && !flag->typed && Inherited(*flag).empty()) {
      return absl::InvalidArgumentError(absl::StrCat("there is no variable ", name, "; did you mean ", meant, "?"));
    }
    if (name_the_ignored && name.starts_with("EPOCHCAST_") && std::ranges::find(known, name) == known.end() &&
        !IsForAnotherProgram(name)) {
      PrintNotice(name + " is ignored, since no flag has that name");
    }
  }
  return absl::OkStatus();
}

// CLI11 would take the next argument as the value of `--key=`, which is what an unset shell variable leaves.
void SeparateEmptyValues(Flags& flags, std::vector<std::string>& arguments) {
  const auto takes_value = [&flags](std::string_view name) {
    return name.starts_with('-') && std::ranges::any_of(flags.all(), [name](const Flag& flag) {
             return flag.name == name && !flag.value_name.empty();
           });
  };
  for (size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    if (arguments[i].ends_with('=') && takes_value(arguments[i].substr(0, arguments[i].size() - 1))) {
      arguments[i].pop_back();
      arguments.emplace(arguments.begin() + static_cast<ptrdiff_t>(i) + 1);
    }
    if (takes_value(arguments[i])) ++i;
  }
}

Exit RunVerb(Verb& verb, std::vector<std::string> arguments) {
  const Verb::Help help = verb.help();
  Flags flags;
  verb.Declare(flags);
  if (const auto mark = std::ranges::find(arguments, "--"); flags.command() != nullptr && mark != arguments.end()) {
    flags.command()->assign(mark + 1, arguments.end());
    if (flags.command()->empty()) return UsageError("a command must follow --");
    arguments.erase(mark, arguments.end());
  }
  SeparateEmptyValues(flags, arguments);

  CLI::App app(help.summary + ".", "epochcast " + help.name);
  app.set_version_flag("--version", VersionText);
  std::vector<const CLI::Option*> options;
  for (const Flag& flag : flags.all()) options.push_back(Register(flag, app));
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return PrintHelp(absl::StrCat(absl::StripTrailingAsciiWhitespace(app.help()), "\n\n",
                                  absl::StripAsciiWhitespace(help.details), "\n"));
  } catch (const CLI::CallForVersion&) {
    return PrintHelp(VersionText());
  } catch (const CLI::ParseError& error) {
    return UsageError(error.what());
  }
  for (size_t i = 0; i < options.size(); ++i) flags.all()[i].typed = !options[i]->results().empty();
  absl::Status status = CheckVariables(flags, /*name_the_ignored=*/help.name == "serve");
  for (size_t i = 0; i < options.size() && status.ok(); ++i) status = Assign(flags.all()[i], options[i]->results());
  return status.ok() ? verb.Run() : UsageError(std::string(status.message()));
}

}  // namespace

Exit RunCommandLine(const Verbs& verbs, std::vector<std::string> arguments) {
  if (arguments.empty()) {
    std::fputs(Overview(verbs).c_str(), stderr);
    return Exit(kUsageExitCode);
  }
  if (arguments.size() == 2 && arguments[0] == "help") arguments = {arguments[1], "--help"};
  const std::string name = arguments[0];
  if (name == "--help" || name == "-h" || name == "help") return PrintHelp(Overview(verbs));
  if (name == "--version") return PrintHelp(VersionText());

  for (const auto& verb : verbs) {
    if (verb->help().name != name) continue;
    Exit exit = RunVerb(*verb, {arguments.begin() + 1, arguments.end()});
    if (exit.code == kUsageExitCode && !exit.error.empty()) {
      absl::StrAppend(&exit.error, " (see `epochcast ", name, " --help`)");
    }
    return exit;
  }
  if (name.starts_with('-'))
    return UsageError(absl::StrCat("the verb goes before ", name, " (see `epochcast --help`)"));
  return UsageError(absl::StrCat("there is no verb \"", name, "\" (see `epochcast --help`)"));
}

}  // namespace epochcast::cli
