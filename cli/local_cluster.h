#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace epochcast::cli {

// A cluster on loopback, of child processes that each run `epochcast serve`. They die with the thread that starts them.
class LocalCluster {
 public:
  struct Options {
    int nodes = 3;
    std::filesystem::path data_dir;  // Empty means a temporary one, which is removed at the end.
    // Client ports count up from here, and peer ports from 100 higher. 0 means any free ports.
    int base_port = 0;
    bool show_logs = false;  // Otherwise a node's log is shown only if it fails to start.
    std::vector<std::string> serve_flags;
  };

  struct Member {
    std::string name;
    std::string endpoint;
    pid_t pid = 0;  // 0 once it has exited.
  };

  // Returns once every node can take a broadcast.
  static absl::StatusOr<std::unique_ptr<LocalCluster>> Start(Options options);

  // Stops the nodes, and waits for them.
  ~LocalCluster();

  std::vector<std::string> endpoints() const;
  const std::vector<Member>& members() const { return members_; }
  const std::filesystem::path& data_dir() const { return options_.data_dir; }

  // The names of the members that have exited since the last call.
  std::vector<std::string> Reap();

 private:
  explicit LocalCluster(Options options) : options_(std::move(options)) {}

  absl::Status Launch();
  absl::Status AwaitReady();
  std::filesystem::path LogOf(const std::string& name) const;

  Options options_;
  bool temporary_ = false;
  std::vector<Member> members_;
};

}  // namespace epochcast::cli
