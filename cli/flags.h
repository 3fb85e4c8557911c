#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace epochcast::cli {

// A count of bytes, typed as "256", "64KiB" or "10GB".
struct ByteSize {
  uint64_t bytes = 0;
};

// The name of an election, a named cursor or a member. White space around it is dropped, and it cannot be empty.
struct Name {
  std::string text;
};

// Each reads one value as typed. A list takes one more item.
absl::Status ParseValue(const std::string& text, std::string& value);
absl::Status ParseValue(const std::string& text, std::vector<std::string>& values);
absl::Status ParseValue(const std::string& text, bool& value);
absl::Status ParseValue(const std::string& text, uint64_t& value);
absl::Status ParseValue(const std::string& text, absl::Duration& value);
// An RFC 3339 time, or a duration, which means that long ago.
absl::Status ParseValue(const std::string& text, absl::Time& value);
absl::Status ParseValue(const std::string& text, ByteSize& value);
absl::Status ParseValue(const std::string& text, Name& value);

template <typename T>
absl::Status ParseValue(const std::string& text, std::optional<T>& value) {
  return ParseValue(text, value.emplace());
}

struct Flag {
  // "--topic", or a bare word such as "PAYLOAD" for a positional argument.
  std::string name;
  // What the help calls its value. Empty for a switch.
  std::string value_name;
  std::string help;
  std::function<absl::Status(const std::string&)> parse;
  bool repeated = false;
  bool required = false;
  // The environment variable that stands in when the flag is not typed.
  std::string variable;
  // Set by parsing: it was on the command line.
  bool typed = false;

  Flag& Required();
  // Lets EPOCHCAST_DATA_DIR stand in for --data-dir. It gives a repeated flag a list with commas.
  Flag& FromEnvironment();
};

// What a verb takes. Parsing writes to the variables named here, and what they hold beforehand is the default.
class Flags {
 public:
  // `value` is of a type that ParseValue reads. A vector makes the flag repeatable.
  template <typename T>
  Flag& Add(const std::string& name, const std::string& value_name, T& value, const std::string& help) {
    return flags_.emplace_back(Flag{.name = name,
                                    .value_name = value_name,
                                    .help = help,
                                    .parse = [&value](const std::string& text) { return ParseValue(text, value); },
                                    .repeated = std::is_same_v<T, std::vector<std::string>>});
  }
  Flag& AddSwitch(const std::string& name, bool& value, const std::string& help) { return Add(name, "", value, help); }
  // Takes everything after "--", untouched.
  void AddCommand(std::vector<std::string>& command) { command_ = &command; }

  std::deque<Flag>& all() { return flags_; }
  std::vector<std::string>* command() const { return command_; }

 private:
  std::deque<Flag> flags_;
  std::vector<std::string>* command_ = nullptr;
};

// Splits at commas and spaces, and drops empty items.
std::vector<std::string> SplitList(const std::string& text);

}  // namespace epochcast::cli
