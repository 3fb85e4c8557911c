#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "absl/status/status.h"
#include "service/node_options.h"

namespace epochcast::service {

// One member of a cluster: its store, its ports and its two lanes.
class Node {
 public:
  explicit Node(NodeOptions options) : options_(std::move(options)) {}

  // Serves until Stop, or says why it cannot.
  absl::Status Run();
  // Any thread may call it, at any time.
  void Stop() { Interrupt(stopping_); }

 private:
  void Interrupt(bool& reason);
  void GiveUp(const absl::Status& cause);
  // Meanwhile it runs `chores` every second.
  void AwaitInterruption(const std::function<void()>& chores);

  const NodeOptions options_;
  std::mutex mutex_;
  std::condition_variable interrupted_;
  bool stopping_ = false;
  bool store_is_stale_ = false;
  absl::Status outcome_;
};

}  // namespace epochcast::service
