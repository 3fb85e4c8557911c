#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace epochcast {

// Paths of PEM files for mutual TLS: all three, or none. They are read again while the process runs.
struct TlsFiles {
  std::string cert;
  std::string key;
  std::string ca;

  bool empty() const { return cert.empty() && key.empty() && ca.empty(); }
};

struct ClientOptions {
  // How long a call goes on without a working node. It then fails UNAVAILABLE, with the last cause from each endpoint.
  absl::Duration timeout = absl::Seconds(10);
  TlsFiles tls;
  // `BroadcastAsync` waits while this many messages, or bytes of payload, are unacknowledged.
  size_t window_messages = 8192;
  size_t window_bytes = size_t{16} << 20;
  // For logging: hears of each failure that the client rides out. It runs on any thread, and must neither block nor
  // call the client.
  std::function<void(const std::string& endpoint, const absl::Status& cause)> on_node_failure;
};

}  // namespace epochcast
