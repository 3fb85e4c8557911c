#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tests/checkers/checkers.h"
#include "tests/sim/clients/client.h"
#include "tests/sim/clients/leaders.h"

namespace epochcast::sim {

// A cluster and its clients, in one world.
class Stage {
 public:
  Stage(World& world, const ClusterOptions& options) : cluster_(world, options), leaders_(ledger_) {
    cluster_.control_flushed = [this, &world](const Node& node) { leaders_.Observe(node, world.now()); };
  }

  template <class Kind, class... Arguments>
  Kind& Add(std::string name, SlotSet endpoints, Arguments&&... arguments) {
    auto client = std::make_unique<Kind>(Client::Setup{cluster_, ledger_, std::move(name), endpoints},
                                         std::forward<Arguments>(arguments)...);
    return static_cast<Kind&>(*clients_.emplace_back(std::move(client)));
  }

  // Every guarantee, judged from what the clients saw.
  absl::Status Judge() const {
    absl::Status verdict = checkers::Check(ledger_.broadcast);
    verdict.Update(checkers::Check(ledger_.epochs));
    return verdict;
  }

  World& world() { return cluster_.world(); }
  Cluster& cluster() { return cluster_; }
  Ledger& ledger() { return ledger_; }

 private:
  Cluster cluster_;
  Ledger ledger_;
  Leaders leaders_;
  std::vector<std::unique_ptr<Client>> clients_;
};

}  // namespace epochcast::sim
