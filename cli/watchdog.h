#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "epochcast/campaign.h"

namespace epochcast::cli {

// A separate process, in a session of its own, that runs one command under one lease. It sends the command's process
// group SIGTERM when a third of the ttl is left and SIGKILL when a tenth is, whatever becomes of this process.
// Any thread may give it orders, and none of them blocks.
class Watchdog {
 public:
  struct Outcome {
    // As a shell reports it. 0 if the command died of the SIGTERM that `Stop` sent, or never started.
    int exit_code = 0;
    // The command was stopped, or never started, because its lease was ending.
    bool lost = false;
  };

  // No other thread may exist yet.
  static absl::StatusOr<std::unique_ptr<Watchdog>> Fork(const std::vector<std::string>& command);
  ~Watchdog();

  // Starts the command, with the token in EPOCHCAST_TOKEN, and the fence in EPOCHCAST_FENCE unless it is empty.
  void Start(const Lease& lease, std::string_view fence);
  // Ignored unless it is the lease that the command runs under.
  void Renew(const Lease& lease);
  // Both send SIGTERM now. After Stop, renewals still count, and SIGKILL follows in 5 s at the latest.
  void Stop();
  void Lose();

  // Returns once the command's whole process group is gone. If the watchdog itself dies, it kills the group and returns
  // an error. Only one thread may call it.
  absl::StatusOr<Outcome> Wait();

  enum class Order : int;

 private:
  Watchdog(pid_t pid, int socket) : pid_(pid), socket_(socket) {}

  void Send(Order order, const Lease* lease, std::string_view fence = "");

  const pid_t pid_;
  const int socket_;
  std::mutex send_mutex_;
};

}  // namespace epochcast::cli
