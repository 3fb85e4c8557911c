#include "service/dialler.h"

#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/ports.h"

namespace epochcast::service {

Dialler::Channel Dialler::NewChannel(const Address& address, const Security& security) {
  const auto resolved = resolver_.Latest(address);
  if (!resolved) return std::nullopt;
  if (!resolved->ok()) return resolved->status();
  const std::vector<Address>& choices = **resolved;
  return NewPeerChannel(address, choices[choice_ % choices.size()], security);
}

// gRPC wraps the cause in a preamble and its source files.
std::string Summary(const absl::Status& status) {
  constexpr size_t kLongest = 500;
  std::string text(status.message().substr(0, std::min(status.message().find(" {"), kLongest)));
  if (text.starts_with("failed to connect")) text.erase(0, text.rfind(": ") + 2);
  std::ranges::replace_if(text, std::not_fn(absl::ascii_isprint), '?');
  return text;
}

std::string ExplainFailedDial(const absl::Status& status) {
  if (absl::IsCancelled(status)) return "no member answers";
  if (absl::IsUnimplemented(status)) return "that is not a peer port; check --members";
  const std::string cause = Summary(status);
  // A closed socket is all that gRPC sees when the other end refuses the TLS handshake, or expects one.
  const bool maybe_tls = cause == "Socket closed" || absl::StrContains(cause, "SSL");
  return maybe_tls ? cause + ". If it is running, check that both nodes use TLS with one CA, or neither does" : cause;
}

}  // namespace epochcast::service
