#include "service/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/text.h"

namespace epochcast::service {
namespace {

bool IsHostName(const std::string& host) {
  return std::ranges::all_of(host, [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; });
}

bool IsIpv6(const std::string& host) {
  const size_t zone = host.find('%');
  in6_addr parsed{};
  return host.find('\0') == std::string::npos && inet_pton(AF_INET6, host.substr(0, zone).c_str(), &parsed) == 1 &&
         (zone == std::string::npos || IsHostName(host.substr(zone + 1)));
}

bool IsLoopback(const addrinfo& address) {
  if (address.ai_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(address.ai_addr)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address.ai_addr)->sin6_addr);
}

// 0, or the errno.
int TryBind(const addrinfo& address) {
  const int probe = socket(address.ai_family, address.ai_socktype | SOCK_CLOEXEC, address.ai_protocol);
  if (probe < 0) return errno;
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const int error = bind(probe, address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  close(probe);
  return error;
}

}  // namespace

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<Address> ParseAddress(const std::string& text) {
  const std::string typed(absl::StripAsciiWhitespace(text));
  const auto refuse = [&](const char* cause) {
    return absl::InvalidArgumentError(absl::StrCat("the address ", core::Quote(typed), " ", cause));
  };
  if (absl::StrContains(typed, "://")) return refuse("is a URL; write only HOST:PORT");
  const size_t colon = typed.rfind(':');
  if (colon == std::string::npos || typed.ends_with(']')) return refuse("has no port; write HOST:PORT");

  std::string host = typed.substr(0, colon);
  if (host.empty()) return refuse("has no host; write HOST:PORT, with 0.0.0.0 to listen on every interface");
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!IsIpv6(host)) return refuse("has no IPv6 address in its brackets");
  } else if (!IsHostName(host)) {
    return refuse("has a malformed host; write a name, an IPv4 address, or an IPv6 address in brackets");
  }

  const std::string digits = typed.substr(colon + 1);
  uint32_t port = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &port) || port == 0 ||
      port > UINT16_MAX) {
    return refuse("needs a port from 1 to 65535");
  }
  return Address{std::move(host), static_cast<uint16_t>(port)};
}

absl::Status CheckCanListen(const Address& address, bool loopback_only) {
  const auto refuse = [&](const char* cause) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString(), ": ", cause));
  };
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    return refuse(gai_strerror(error));
  }
  const absl::Cleanup release = [found] { freeaddrinfo(found); };

  int best = EADDRNOTAVAIL;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (loopback_only && !IsLoopback(*each)) {
      return absl::FailedPreconditionError(
          absl::StrCat("refusing to listen on ", address.ToString(),
                       ", beyond loopback, without TLS. Give --tls-cert, --tls-key and --tls-ca, or --insecure"));
    }
    // A name may also stand for an address of a family that this machine lacks.
    const int error = TryBind(*each);
    if (error == EADDRINUSE) return refuse("the address is already in use");
    if (best != 0) best = error;
  }
  return best == 0 ? absl::OkStatus() : refuse(std::strerror(best));
}

}  // namespace epochcast::service
