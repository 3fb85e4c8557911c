#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "epochcast/client_options.h"

namespace epochcast::client {

struct Endpoint {
  // An IPv6 address has no brackets here.
  std::string host;
  uint16_t port = 7401;

  std::string ToString() const;
};

// Reads HOST or HOST:PORT, with an IPv6 address in brackets, or the same as an http or https URL without a path.
absl::StatusOr<Endpoint> ParseEndpoint(const std::string& text, bool has_tls);

// Turns gRPC's report of a failed connection into its cause, and names the TLS file that it concerns.
std::string ExplainConnectionFailure(const std::string& report, const TlsFiles& tls);

}  // namespace epochcast::client
