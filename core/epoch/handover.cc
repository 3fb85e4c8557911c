#include "core/epoch/handover.h"

#include <utility>

namespace epochcast::core {

void Handover::Step(const ClusterView& view, EpochEffects& out) {
  const Configuration& members = view.config.members;
  if (std::exchange(version_, members.version()) != members.version()) {
    probe_ = 0;
    leases_over_at_.reset();
    stored_in_.reset();
    done_ = false;
  }
  const bool has_part =
      members.newcomers().empty() ? members.subject() && view.may_promise : members.subject() == view.config.self;
  if (done_ || !has_part || !membership_.members().synced()) return;
  if (probe_ == 0) probe_ = membership_.Probe();
  if (!leases_over_at_) TakeAnswers(view, out);
  if (!leases_over_at_) return;

  if (view.now < *leases_over_at_) return out.WakeBy(*leases_over_at_);
  if (!stored_in_ && table_.HasRecordedPeersTimestamps()) stored_in_ = view.next_write - (out.write.empty() ? 1 : 0);
  done_ = stored_in_ && *stored_in_ <= view.synced_write;
}

// Whatever the former voters did, one of any majority of the present ones took part, and before it answered.
void Handover::TakeAnswers(const ClusterView& view, EpochEffects& out) {
  const SlotSet answered =
      view.current.Where([&](Slot peer) { return view.peers[peer].vouches && membership_.HasAnswered(peer, probe_); });
  if (!view.config.quorum().IsMajority(answered | SlotSet::Of(view.config.self))) return;
  const Duration longest_lease = table_.RaiseToPeersTimestamps(answered, out.write);
  if (view.config.members.newcomers().empty()) {
    leases_over_at_ = view.now + longest_lease;
    return;
  }
  leases_over_at_ = view.now;
  if (!answered.Where([&](Slot peer) { return view.peers[peer].old_leases_may_run; }).empty()) {
    old_leases_.Inherit(out.write);
  }
}

}  // namespace epochcast::core
