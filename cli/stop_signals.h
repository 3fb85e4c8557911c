#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "absl/time/time.h"

namespace epochcast::cli {

// Holds SIGINT and SIGTERM back for StopSignals. Threads inherit that, so call it before any other exists.
void BlockStopSignals();

// Runs `on_signal` on a thread of its own at the first SIGINT or SIGTERM. If the process is still there after `grace`,
// as when it is stuck on a full pipe, it exits as soon as `may_exit` allows.
class StopSignals {
 public:
  StopSignals(
      absl::Duration grace, std::function<void()> on_signal, std::function<bool()> may_exit = [] { return true; });
  ~StopSignals();

  bool received() const { return signal_ != 0; }
  // What a shell reports for a process that the signal killed.
  int exit_code() const { return 128 + signal_; }

 private:
  std::atomic<int> signal_ = 0;
  const int finished_;
  std::thread thread_;
};

}  // namespace epochcast::cli
