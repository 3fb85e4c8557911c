#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

// Settings files leave more in a value than was meant, because not every program that reads them is a shell.
namespace epochcast::cli {

// Without a byte order mark, and without the spaces, line ends and quotes around it.
std::string Unwrapped(std::string_view text);

// The path that was meant. One that exists exactly as given is never passed over for another. INVALID_ARGUMENT if it is
// ambiguous, since a wrong path may found a new store or start a subscription again.
absl::StatusOr<std::string> MeantPath(const std::string& given);

// The one of `known` that `name` is a slip for, or empty if it is one of them or like none.
std::string MeantVariable(const std::string& name, const std::vector<std::string>& known);

}  // namespace epochcast::cli
