#pragma once

#include <string>
#include <string_view>

#include "absl/strings/string_view.h"

namespace epochcast::core {

// Some builds of Abseil have a string_view of their own.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

// A client's text in quotes, escaped and cut short, and so fit for an error or a log.
std::string Quote(std::string_view text);

}  // namespace epochcast::core
