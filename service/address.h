#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace epochcast::service {

struct Address {
  bool operator==(const Address&) const = default;

  // As in "n1:7501" or "[::1]:7501".
  std::string ToString() const;

  std::string host;  // A name, or an IPv4 or IPv6 address without brackets.
  uint16_t port = 0;
};

// Reads HOST:PORT, and ignores white space around it.
absl::StatusOr<Address> ParseAddress(const std::string& text);

// Says why this process cannot listen there, which gRPC would not. With `loopback_only`, FAILED_PRECONDITION means that
// other machines could connect.
absl::Status CheckCanListen(const Address& address, bool loopback_only);

}  // namespace epochcast::service
