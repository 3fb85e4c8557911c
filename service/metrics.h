#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "core/broadcast/status.h"
#include "core/config.h"
#include "core/epoch/epoch_core.h"
#include "service/address.h"

namespace epochcast::service {

// The node's Prometheus metrics. Labels hold only members' names and fixed words. Any thread may use it.
class Metrics {
 public:
  explicit Metrics(const core::Config& config);
  ~Metrics();

  // Serves /metrics over HTTP until the process ends.
  absl::Status Expose(const Address& address);

  // A request of `messages` is acknowledged.
  void ObserveBroadcast(uint64_t messages, core::Duration latency);
  void ObserveSync(std::chrono::nanoseconds latency);
  void CountDeliveries(uint64_t messages);
  void CountRefusal(absl::StatusCode code);
  void CountRefusedLink();

  // Each from one thread at a time.
  void Record(const core::EpochStatus& status);
  void Record(const core::BroadcastStatus& status, size_t open_streams);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace epochcast::service
