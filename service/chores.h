#pragma once

#include "absl/status/status.h"
#include "client/tls_files.h"
#include "service/node_context.h"

namespace epochcast::service {

// What a running node must do now and then, but not on a lane: watch its certificate, give freed memory back, and
// measure what it uses.
class Chores {
 public:
  // `tls` is null without TLS.
  Chores(NodeContext& node, const TlsWatcher* tls) : node_(node), tls_(tls) {}

  // Call it every second.
  void Run();

 private:
  void CheckCertificate();
  void RecordResources();

  NodeContext& node_;
  const TlsWatcher* tls_;
  absl::Status certificate_;
  uint64_t runs_ = 0;
};

}  // namespace epochcast::service
