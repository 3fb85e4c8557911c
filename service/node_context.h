#pragma once

#include <atomic>
#include <functional>

#include "absl/status/status.h"
#include "core/config.h"
#include "persistence/store.h"
#include "service/access/access_file.h"
#include "service/complaints.h"
#include "service/memory/budget.h"
#include "service/metrics.h"
#include "service/node_options.h"
#include "service/ports.h"
#include "service/security.h"

namespace epochcast::service {

// What the two lanes of one boot share. Either thread may use all of it.
struct NodeContext {
  const NodeOptions& options;
  const core::Config config;
  const Security& security;
  const AccessFile* access;  // Null without `--access`.
  const Ports& ports;
  persistence::Store& store;
  MemoryBudget& memory;
  Metrics& metrics;
  const std::function<void()> restart_as_learner;
  const std::function<void(const absl::Status&)> give_up;
  Complaints complaints;
  std::atomic<size_t> open_streams = 0;
  std::atomic<bool> serves_epochs = false;
  // Some peer has listened to this boot.
  std::atomic<bool> accepted = false;
};

}  // namespace epochcast::service
