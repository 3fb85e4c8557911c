#include "service/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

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

using Found = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<Found> Find(const Address& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (error == 0) return Found(found, freeaddrinfo);
  return absl::Status(error == EAI_NONAME ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
                      absl::StrCat("the look-up of ", address.host, " failed: ", gai_strerror(error)));
}

absl::Status CannotListen(const Address& address, absl::string_view cause) {
  return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString(), ": ", cause));
}

// A socket, or minus the errno.
int Bind(const addrinfo& address) {
  const int bound = socket(address.ai_family, address.ai_socktype | SOCK_CLOEXEC | SOCK_NONBLOCK, address.ai_protocol);
  if (bound < 0) return -errno;
  const int on = 1;
  const int off = 0;
  setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.ai_family == AF_INET6) setsockopt(bound, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (bind(bound, address.ai_addr, address.ai_addrlen) == 0) return bound;
  const int error = errno;
  close(bound);
  return -error;
}

// A name may also stand for an address of a family that this machine lacks, or for one address twice.
absl::StatusOr<std::vector<int>> ListenWherePossible(const Address& address, const std::string& host) {
  const absl::StatusOr<Found> found = Find({host, address.port});
  if (!found.ok()) return CannotListen(address, found.status().message());
  std::vector<int> sockets;
  int error = 0;
  for (const addrinfo* each = found->get(); each != nullptr; each = each->ai_next) {
    const int bound = Bind(*each);
    if (bound >= 0 && listen(bound, SOMAXCONN) == 0) {
      sockets.push_back(bound);
      continue;
    }
    error = bound < 0 ? -bound : errno;
    if (bound >= 0) close(bound);
  }
  if (sockets.empty()) return CannotListen(address, std::strerror(error));
  return sockets;
}

}  // namespace

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

bool Address::numeric() const {
  in_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 || IsIpv6(host);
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

absl::StatusOr<std::vector<Address>> LookUp(const Address& address) {
  const absl::StatusOr<Found> found = Find(address);
  if (!found.ok()) return found.status();
  std::vector<Address> addresses;
  for (const addrinfo* each = found->get(); each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    addresses.push_back({host.data(), address.port});
  }
  return addresses;
}

absl::StatusOr<std::vector<int>> Listen(const Address& address) {
  if (address.host != "0.0.0.0" && address.host != "::") return ListenWherePossible(address, address.host);
  absl::StatusOr<std::vector<int>> both_families = ListenWherePossible(address, "::");
  return both_families.ok() ? both_families : ListenWherePossible(address, "0.0.0.0");
}

absl::Status CheckCanListen(const Address& address, bool loopback_only) {
  const absl::StatusOr<Found> found = Find(address);
  if (!found.ok()) return CannotListen(address, found.status().message());
  int best = EADDRNOTAVAIL;
  for (const addrinfo* each = found->get(); each != nullptr; each = each->ai_next) {
    if (loopback_only && !IsLoopback(*each)) {
      return absl::FailedPreconditionError(
          absl::StrCat("refusing to listen on ", address.ToString(),
                       ", beyond loopback, without TLS. Give --tls-cert, --tls-key and --tls-ca, or --insecure"));
    }
    const int bound = Bind(*each);
    if (bound >= 0) close(bound);
    if (bound == -EADDRINUSE) return CannotListen(address, "the address is already in use");
    if (best != 0) best = std::max(-bound, 0);
  }
  return best == 0 ? absl::OkStatus() : CannotListen(address, std::strerror(best));
}

}  // namespace epochcast::service
