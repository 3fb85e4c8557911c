#include "tests/sim/clients/leaders.h"

#include <algorithm>

namespace epochcast::sim {

void Leaders::Observe(const Node& node, Time now) {
  const core::EpochStatus status = node.control().core().status();
  const uint64_t ts = status.epoch && status.epoch->leader == node.name() ? status.epoch->ts.value() : 0;

  auto& [tenure, boot] = terms_[&node];
  if (std::exchange(boot, node.boots()) != node.boots()) tenure = nullptr;
  if (tenure != nullptr && tenure->ts != ts) {
    tenure->until = std::min<checkers::Time>(tenure->until, now);
    tenure = nullptr;
  }
  if (ts == 0) return;
  if (tenure == nullptr) {
    tenure = &ledger_.epochs.tenures.emplace_back(checkers::Tenure{.holder = node.name(), .ts = ts, .from = now});
  }
  tenure->until = node.TrueTimeAfter(status.lease_left) - 1us;
}

}  // namespace epochcast::sim
