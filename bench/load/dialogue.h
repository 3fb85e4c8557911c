#pragma once

#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/status/status.h"

// How the generator talks with the program that starts it.
namespace epochcast::load {

inline void Say(const std::string& json) { std::cout << json << '\n' << std::flush; }

// Waits for a line of input. False once the input is closed, which asks the generator to finish.
inline bool AwaitPrompt() {
  std::string line;
  return static_cast<bool>(std::getline(std::cin, line));
}

// These two leave threads and connections to the kernel, since a thousand clients are slow to close in turn.
[[noreturn]] inline void Finish(const std::string& json) {
  Say(json);
  std::_Exit(EXIT_SUCCESS);
}

[[noreturn]] inline void Fail(const std::string& why) {
  std::cerr << why << '\n';
  std::_Exit(EXIT_FAILURE);
}

inline void Must(const absl::Status& status) {
  if (!status.ok()) Fail(status.ToString());
}

}  // namespace epochcast::load
