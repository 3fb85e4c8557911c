#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"

namespace epochcast::cli {

// Reads a file or a pipe to its end. NOT_FOUND if there is none, and OUT_OF_RANGE as soon as it passes `limit` bytes.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, size_t limit);

}  // namespace epochcast::cli
