#include "core/epoch/eventual_sequence.h"

#include "absl/strings/str_cat.h"

namespace epochcast::core {

bool EventualSequence::Step(const ClusterView& view, NodeEffects& out) {
  const bool changed = change_.Step(
      {view.config.self, ChooseTrusted(view, out), view.current, view.start_ts, view.next_write, view.synced_write},
      out.write);
  const EpochTs ts(entry().last_ts());
  if (view.config.everyone().contains(LeaderOf(ts)) && (!epoch_ || epoch_->ts != ts)) {
    epoch_ = Epoch{ts, LeaderOf(ts)};
    out.Note(Notice::Level::kDebug,
             absl::StrCat("eventual epoch ", ts.value(), " under ", view.config.NameOf(epoch_->leader)));
  }
  return changed;
}

Slot EventualSequence::ChooseTrusted(const ClusterView& view, NodeEffects& out) {
  if (!view.may_promise) return {};
  if (!voting_since_) voting_since_ = view.now;
  const Slot highest = view.voters.highest();
  // Silence says nothing of a higher slot until this node has listened for a lease.
  const Instant listened = *voting_since_ + view.config.lease;
  if (view.now >= listened || highest == view.config.everyone().highest()) return highest;
  out.WakeBy(listened);
  return {};
}

}  // namespace epochcast::core
