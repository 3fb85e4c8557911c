#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace epochcast::fuzz {

// Something that the project parses. The property tests and libFuzzer run the same targets.
struct Target {
  std::string_view name;
  // Returns whether the input was accepted. It aborts if a property does not hold.
  bool (*run)(std::string_view input);
  // Inputs that are accepted, for mutation to start from.
  std::vector<std::string> (*samples)();
};

std::span<const Target> Targets();

}  // namespace epochcast::fuzz
