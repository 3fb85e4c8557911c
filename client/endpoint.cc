#include "client/endpoint.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace epochcast::client {
namespace {

bool IsHost(absl::string_view host, absl::string_view punctuation) {
  // Digits alone are a port that has lost its host.
  return !std::ranges::all_of(host, absl::ascii_isdigit) &&
         std::ranges::all_of(host, [&](char c) { return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c); });
}

bool ReadPort(absl::string_view text, uint16_t& port) {
  uint32_t number = 0;
  if (!std::ranges::all_of(text, absl::ascii_isdigit) || !absl::SimpleAtoi(text, &number)) return false;
  port = static_cast<uint16_t>(number);
  return number > 0 && number == port;
}

bool ConsumeScheme(absl::string_view& text, absl::string_view scheme) {
  if (!absl::StartsWithIgnoreCase(text, scheme)) return false;
  text.remove_prefix(scheme.size());
  absl::ConsumeSuffix(&text, "/");
  return true;
}

}  // namespace

std::string Endpoint::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<Endpoint> ParseEndpoint(const std::string& text, bool has_tls) {
  const auto refuse = [&text](const char* cause) {
    return absl::InvalidArgumentError(absl::StrCat("the endpoint \"", absl::CHexEscape(text), "\" ", cause));
  };
  absl::string_view host = absl::StripAsciiWhitespace(text);
  if (!ConsumeScheme(host, "http://") && ConsumeScheme(host, "https://") && !has_tls) {
    return refuse("asks for TLS, but no certificate, key and CA are given");
  }
  Endpoint endpoint;
  bool valid = true;
  if (const size_t colon = host.find_last_of(":]"); colon != absl::string_view::npos && host[colon] == ':') {
    valid = ReadPort(host.substr(colon + 1), endpoint.port);
    host = host.substr(0, colon);
  }
  const bool bracketed = absl::StartsWith(host, "[") && absl::EndsWith(host, "]");
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!valid || !IsHost(host, bracketed ? ".-_:%" : ".-_")) {
    return refuse("is not HOST or HOST:PORT, such as n1, n1:7401 or [::1]:7401");
  }
  endpoint.host = std::string(host);
  return endpoint;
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
