#pragma once

#include <string>

#include "absl/status/status.h"
#include "epochcast/client_options.h"

namespace epochcast::client {

// An endpoint is HOST:PORT, with an IPv6 address in brackets.
absl::Status CheckEndpoint(const std::string& endpoint);

bool IsLoopback(const std::string& endpoint);

// Turns gRPC's report of a failed connection into its cause, and names the TLS file that it concerns.
std::string ExplainConnectionFailure(const std::string& report, const TlsFiles& tls);

}  // namespace epochcast::client
