#pragma once

#include <atomic>
#include <future>
#include <string>

#include "tests/process/harness/cluster.h"

namespace epochcast::process {

// An operator who changes the members, one at a time and beside the story. It asks again until a change is complete.
class Reshaper {
 public:
  explicit Reshaper(Cluster& cluster);
  ~Reshaper() { client_.Close(); }

  // Begins to remove a member, or to add a spare. A spare is wiped, and left for the caller to start.
  void Begin(Node& node);
  // Notes in the cluster a change that has ended, and abandons the test if it failed.
  bool Busy();
  std::string Summary() const;

 private:
  absl::Status SeeThrough(const Node& node, bool adds);

  Cluster& cluster_;
  Client client_;
  const Node* leaving_ = nullptr;
  int added_ = 0;
  int removed_ = 0;
  std::atomic<int> refusals_ = 0;
  std::future<absl::Status> change_;
};

}  // namespace epochcast::process
