#pragma once

#include <string>
#include <vector>

namespace epochcast::cli {

// A line for each row, with the columns aligned. All rows have the same length.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace epochcast::cli
