// Renders what users send so that it stays text: for a terminal, and in JSON.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace epochcast::cli {

// Writes control characters, those that reorder text, and bytes that are not UTF-8 as \n, \t, \x1b and so on.
void AppendEscaped(std::string& out, std::string_view text);
std::string Escaped(std::string_view text);

// Appends a quoted JSON string that stays on one line. If `text` is not UTF-8, appends nothing and returns false.
bool AppendJsonString(std::string& out, std::string_view text);
// Text that is not UTF-8, as a path may be, is first escaped as for a terminal.
std::string JsonString(std::string_view text);

// An array of those.
std::string JsonStrings(const std::vector<std::string>& texts);

// "512 B" or "1.5 GiB".
std::string FormatBytes(uint64_t bytes);

}  // namespace epochcast::cli
