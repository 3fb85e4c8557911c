#include "service/chores.h"

#include <filesystem>
#include <utility>

#include "absl/time/clock.h"
#include "service/log.h"
#include "spdlog/spdlog.h"

namespace epochcast::service {
namespace {

constexpr uint64_t kRunsBetweenSlowChores = 5;

size_t CountOpenFiles() {
  size_t count = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator file("/proc/self/fd", error), end; file != end; file.increment(error))
    ++count;
  return count;
}

}  // namespace

void Chores::Run() {
  if (++runs_ % kRunsBetweenSlowChores == 0) {
    CheckCertificate();
    ReleaseFreedMemory();
  }
  if (node_.options.metrics_listen) RecordResources();
}

// gRPC says nothing when a certificate expires, and TlsWatcher nothing when it passes over a bad one.
void Chores::CheckCertificate() {
  const absl::Status latest = CheckOwnCertificate(node_.options);
  if (std::exchange(certificate_, latest) == latest) return;
  latest.ok() ? spdlog::info("the TLS files are sound again")
              : spdlog::error("{}. The last sound files stay in use", std::string(latest.message()));
}

void Chores::RecordResources() {
  const Listener& clients = node_.ports.client_port();
  Resources resources{.memory_bytes = node_.memory.Resident(),
                      .memory_limit_bytes = node_.memory.limit(),
                      .key_index_bytes = node_.store.key_index_bytes(),
                      .open_files = CountOpenFiles(),
                      .open_files_limit = OpenFileLimit(),
                      .connections = clients.connections(),
                      .connections_limit = MostClientConnections(),
                      .refused_connections = clients.refused(),
                      .dropped_log_lines = DroppedLogLines(),
                      .access_file_refused = node_.access != nullptr && node_.access->refused()};
  if (tls_ != nullptr) resources.certificate_left = tls_->expiry() - absl::Now();
  node_.metrics.Record(resources);
}

}  // namespace epochcast::service
