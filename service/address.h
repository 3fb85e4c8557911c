#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace epochcast::service {

struct Address {
  bool operator==(const Address&) const = default;

  // As in "n1:7501" or "[::1]:7501".
  std::string ToString() const;
  // The host needs no look-up.
  bool numeric() const;

  std::string host;  // A name, or an IPv4 or IPv6 address without brackets.
  uint16_t port = 0;
};

// Reads HOST:PORT, and ignores white space around it.
absl::StatusOr<Address> ParseAddress(const std::string& text);

// The numeric addresses that it stands for, best first. It waits for the system's resolver. NOT_FOUND if the name does
// not exist, and UNAVAILABLE if that is not known.
absl::StatusOr<std::vector<Address>> LookUp(const Address& address);

// Sockets that listen wherever the address leads, and do not block. 0.0.0.0 and [::] each stand for both families.
absl::StatusOr<std::vector<int>> Listen(const Address& address);

// Says why this process cannot listen there. With `loopback_only`, FAILED_PRECONDITION means that
// other machines could connect.
absl::Status CheckCanListen(const Address& address, bool loopback_only);

}  // namespace epochcast::service
