#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "gmock/gmock.h"

namespace epochcast::sim {

// Matches a status, or an optional one, that has `code` and whose message holds `words`.
MATCHER_P2(StatusIs, code, words, "") {
  const std::optional<absl::Status>& status = arg;
  return status && status->code() == code && std::string(status->message()).find(words) != std::string::npos;
}

}  // namespace epochcast::sim
