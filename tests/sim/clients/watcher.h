#pragma once

#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// Watches one election on one node, through the node's restarts.
class Watcher final : public Client {
 public:
  // `setup` has one endpoint.
  Watcher(Setup setup, core::Watch watch);

  // Closes its stream, and opens another after `span`.
  void LookAway(Duration span);

  Node& node() const { return node_; }
  // Of the node's present store.
  checkers::WatchLog& log() const { return *log_; }
  // Its timestamp is 0 with no leader, and while there is no stream.
  const checkers::Shown& current() const { return current_; }

 private:
  void Advance() override;
  void OnIndication(const core::EpochIndication& indication);

  Node& node_;
  core::Watch watch_;
  std::shared_ptr<Call<core::EpochCore>> call_;
  int store_generation_ = 0;
  checkers::WatchLog* log_ = nullptr;
  checkers::Shown current_;
  bool connected_ = false;
};

}  // namespace epochcast::sim
