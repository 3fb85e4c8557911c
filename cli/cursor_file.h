#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace epochcast::cli {

// Nothing if the file does not exist. One that is empty or cannot be a cursor is an error that names it.
absl::StatusOr<std::optional<std::string>> LoadCursor(const std::string& path);

// Syncs standard output if it is a file, so that a saved cursor cannot outlast the messages that it covers.
absl::Status SyncOutput();

// Whatever fails, even the power, the file holds either its old cursor or this one. It calls SyncOutput first.
absl::Status SaveCursor(const std::string& path, const std::string& cursor);

// Finds out, before anything is printed, whether SaveCursor could work.
absl::Status CheckCursorFileWritable(const std::string& path);

}  // namespace epochcast::cli
