#include "core/epoch/eventual_sequence.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace epochcast::core {

bool EventualSequence::Step(const ClusterView& view, NodeEffects& out) {
  const Configuration& members = view.config.members;
  const EpochTs start_ts = std::max(view.start_ts, members[view.config.self].eventual_start);
  const bool changed = change_.Step(
      {view.config.self, ChooseTrusted(view, out), view.current, start_ts, view.next_write, view.synced_write},
      out.write);
  const EpochTs ts(entry().last_ts());
  // A lower timestamp was that of the slot's last holder.
  const bool has_leader = members.everyone().contains(LeaderOf(ts)) && ts > members[LeaderOf(ts)].eventual_start;
  if (has_leader && (!epoch_ || epoch_->ts != ts)) {
    epoch_ = Epoch{ts, members[LeaderOf(ts)].name};
    out.Note(Notice::Level::kDebug, absl::StrCat("eventual epoch ", ts.value(), " under ", epoch_->leader));
  }
  return changed;
}

Slot EventualSequence::ChooseTrusted(const ClusterView& view, NodeEffects& out) {
  if (!view.may_promise) return {};
  if (!voting_since_) voting_since_ = view.now;
  const Slot highest = view.voters.highest();
  // Silence says nothing of a higher slot until this node has listened for a lease.
  const Instant listened = *voting_since_ + view.config.lease;
  if (view.now >= listened || highest == view.config.members.voters().highest()) return highest;
  out.WakeBy(listened);
  return {};
}

}  // namespace epochcast::core
