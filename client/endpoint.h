#pragma once

#include <string>

#include "absl/status/status.h"

namespace epochcast::client {

// An endpoint is HOST:PORT, with an IPv6 address in brackets.
absl::Status CheckEndpoint(const std::string& endpoint);

bool IsLoopback(const std::string& endpoint);

}  // namespace epochcast::client
