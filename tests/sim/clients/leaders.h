#pragma once

#include <map>

#include "tests/sim/clients/ledger.h"
#include "tests/sim/world/cluster.h"

namespace epochcast::sim {

// In the cluster's own election the nodes are the holders. The ledger gets the longest tenure that each could claim:
// until its lease runs out on its own clock, even if it has crashed, or until it lets go.
class Leaders {
 public:
  explicit Leaders(Ledger& ledger) : ledger_(ledger) {}

  // Call it whenever the node's control lane has flushed.
  void Observe(const Node& node, Time now);

 private:
  struct Term {
    checkers::Tenure* tenure = nullptr;
    int boot = 0;
  };

  Ledger& ledger_;
  std::map<const Node*, Term> terms_;  // Two machines may have one name.
};

}  // namespace epochcast::sim
