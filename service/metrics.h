#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/status.h"
#include "core/config.h"
#include "core/epoch/epoch_core.h"
#include "service/address.h"
#include "service/listener.h"

namespace epochcast::service {

// What the process has taken of what it may.
struct Resources {
  uint64_t memory_bytes = 0;
  uint64_t memory_limit_bytes = 0;
  uint64_t key_index_bytes = 0;
  size_t open_files = 0;
  size_t open_files_limit = 0;
  size_t connections = 0;
  size_t connections_limit = 0;
  uint64_t refused_connections = 0;  // These two only rise, or begin again at 0.
  uint64_t dropped_log_lines = 0;
  absl::Duration certificate_left = absl::InfiniteDuration();
  bool access_file_refused = false;
};

// The node's Prometheus metrics. Labels hold only members' names, fixed words and the escaped names of at most 100
// cursors. Any thread may use it.
class Metrics {
 public:
  explicit Metrics(const core::Config& config);
  ~Metrics();

  // Serves /metrics, /livez and /readyz over HTTP. The last two go by what the lanes have recorded, and when.
  absl::Status Expose(const Address& address);

  // A request of `messages` is acknowledged.
  void ObserveBroadcast(uint64_t messages, core::Duration latency);
  void ObserveSync(std::chrono::nanoseconds latency);
  void CountDeliveries(uint64_t messages);
  void CountRefusal(absl::StatusCode code);
  void CountRefusedLink();
  void CountEviction();

  // Each from one thread at a time.
  void Record(const core::EpochStatus& status);
  void Record(const core::BroadcastStatus& status, size_t open_streams, size_t waiting_calls);
  void Record(std::vector<core::CursorInfo> cursors);
  void Record(const Resources& resources);

 private:
  struct Series;
  std::shared_ptr<Series> series_;
  std::unique_ptr<Listener> port_;
};

}  // namespace epochcast::service
