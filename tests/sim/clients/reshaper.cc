#include "tests/sim/clients/reshaper.h"

namespace epochcast::sim {

void Reshaper::Add(Slot machine) {
  world_.Trace(name(), "adds ", cluster_[machine].name());
  change_ = {machine, /*adds=*/true};
  cluster_.BeginChange(machine);
  cluster_.Wipe(machine);
  Random& random = world_.random();
  world_.After(random.Chance(0.7) ? 1us : random.Spread(1ms, 500ms),
               [this, machine] { cluster_.Start(SlotSet::Of(machine)); });
  Advance();
}

void Reshaper::Remove(Slot machine) {
  world_.Trace(name(), "removes ", cluster_[machine].name());
  change_ = {machine, /*adds=*/false};
  cluster_.BeginChange(machine);
  Drop(call_);
  Advance();
}

void Reshaper::Act() {
  Random& random = world_.random();
  if (change_) {
    if (change_->adds && IsNewcomer(change_->machine) && random.Chance(0.3)) return Remove(change_->machine);
    if (!random.Chance(0.05)) return;
    world_.Trace(name(), "is interrupted");
    Drop(call_);
    return WakeAt(Now() + absl::FromChrono(random.Spread(1ms, 1s)));
  }
  const SlotSet voters = cluster_.steady_voters();
  const SlotSet spare = cluster_.everyone() - voters - cluster_.changing();
  if (!spare.empty() && (voters.size() == 1 || random.Chance(0.5))) return Add(random.Member(spare));
  if (voters.size() > 1) Remove(random.Member(voters));
}

void Reshaper::Advance() {
  if (!change_) return;
  if (call_) return Vet();
  const std::string& member = cluster_[change_->machine].name();
  vetting_ = false;
  Open(cluster_[world_.random().Member(cluster_.everyone())].replicate(), call_,
       core::ChangeMember{member, change_->adds ? Cluster::AddressOf(member) : ""},
       [this](const core::BroadcastIndication& indication) { OnIndication(indication); });
}

void Reshaper::OnIndication(const core::BroadcastIndication& indication) {
  if (const auto* progress = std::get_if<core::MemberProgress>(&indication)) {
    if (!progress->waiting_for.empty()) world_.Trace(name(), "waits for ", progress->waiting_for);
    vetting_ = progress->wants_vetting;
    return Vet();
  }
  const absl::Status& status = std::get<core::Ended>(indication).status;
  Drop(call_);
  if (status.ok()) return Finish();
  world_.Trace(name(), "is told ", status);
  refusals_ += absl::IsFailedPrecondition(status) ? 1 : 0;
  if (!absl::IsUnavailable(status) && (change_->adds || !absl::IsFailedPrecondition(status))) {
    world_.Fail(name() + " was wrongly refused: " + status.ToString());
  }
  WakeAt(Now() + absl::FromChrono(world_.random().Spread(1ms, 30ms)));
}

// As a node does, by asking at the newcomer's address.
void Reshaper::Vet() {
  if (!vetting_) return;
  if (!cluster_[change_->machine].running()) return WakeAt(Now() + absl::Milliseconds(50));
  vetting_ = false;
  call_->Send(core::Vetted{});
}

void Reshaper::Finish() {
  const auto [machine, adds] = *std::exchange(change_, std::nullopt);
  const core::Configuration& members = cluster_.latest_members();
  const Slot slot = members.SlotOf(cluster_[machine].name());
  world_.Trace(name(), adds ? "has added " : "has removed ", cluster_[machine].name());
  if (adds ? !members.voters().contains(slot) || members.subject() == slot : static_cast<bool>(slot)) {
    world_.Fail("M1: " + name() + " was told that a change is complete, which is not");
  }
  cluster_.EndChange(machine, /*votes=*/adds);
}

bool Reshaper::IsNewcomer(Slot machine) const {
  const core::Configuration& members = cluster_.latest_members();
  return members.newcomers().contains(members.SlotOf(cluster_[machine].name()));
}

}  // namespace epochcast::sim
