#include "client/endpoint.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace epochcast::client {
namespace {

bool IsHost(const std::string& host) {
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  const absl::string_view punctuation = bracketed ? ".-_:%[]" : ".-_";
  return !host.empty() &&
         std::ranges::all_of(host, [&](char c) { return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c); });
}

bool IsPort(const std::string& text) {
  uint32_t port = 0;
  return std::ranges::all_of(text, absl::ascii_isdigit) && absl::SimpleAtoi(text, &port) && port > 0 && port <= 65535;
}

}  // namespace

absl::Status CheckEndpoint(const std::string& endpoint) {
  const size_t colon = endpoint.rfind(':');
  if (colon != std::string::npos && IsHost(endpoint.substr(0, colon)) && IsPort(endpoint.substr(colon + 1))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("the endpoint \"", absl::CHexEscape(endpoint),
                                                 "\" is not HOST:PORT, such as n1:7401 or [::1]:7401"));
}

bool IsLoopback(const std::string& endpoint) {
  return endpoint.starts_with("127.") || endpoint.starts_with("[::1]:") ||
         absl::StartsWithIgnoreCase(endpoint, "localhost:");
}

std::string ExplainConnectionFailure(const std::string& report, const TlsFiles& tls) {
  const auto says = [&report](const char* words) { return absl::StrContains(report, words); };
  if (says("Connection refused")) return "connection refused (is a node running there?)";
  if (says("certificate verify failed"))
    return "the node's certificate is out of date, or not signed by the CA " + tls.ca;
  if (says("Hostname Verification")) return "the node's certificate does not name this host";
  if (says("wrong version number")) return "the node does not use TLS";
  if (says("Socket closed") || says("reset by peer")) {
    return tls.empty() ? "the node hung up (does it need TLS?)"
                       : absl::StrCat("the node hung up (does its CA sign the certificate ", tls.cert, "?)");
  }
  return report;
}

}  // namespace epochcast::client
