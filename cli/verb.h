#pragma once

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "cli/flags.h"

namespace epochcast::cli {

// How a verb ends: the exit status, and what to say on standard error.
struct Exit {
  // 0 for OK, and otherwise 1 with the message.
  Exit(const absl::Status& status)  // NOLINT(google-explicit-constructor)
      : code(status.ok() ? 0 : 1), error(status.message()) {}
  explicit Exit(int exit_code, std::string message = "") : code(exit_code), error(std::move(message)) {}

  int code;
  std::string error;
};

inline constexpr int kUsageExitCode = 2;
inline Exit UsageError(std::string message) { return Exit(kUsageExitCode, std::move(message)); }

// One subcommand. Each has a file of its own, and a line in the list in main.cc.
class Verb {
 public:
  struct Help {
    std::string name;
    // One line, for the list of verbs.
    std::string summary;
    // Follows the flags in the verb's own help: what else to know, and examples.
    std::string details;
  };

  virtual ~Verb() = default;

  virtual Help help() const = 0;
  virtual void Declare(Flags& flags) = 0;
  // Runs once the declared flags are parsed. No other thread exists yet, and SIGPIPE is ignored.
  virtual Exit Run() = 0;
};

}  // namespace epochcast::cli
