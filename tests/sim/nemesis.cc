#include "tests/sim/nemesis.h"

#include <algorithm>

namespace epochcast::sim {
namespace {

constexpr std::array kLanes = {core::Lane::kControl, core::Lane::kReplicate};

internal::RosterRecord RosterOf(const Records& records, core::Lane lane) {
  return records.Read<internal::RosterRecord>(core::keys::Of(core::keys::Kind::kRoster, lane));
}

}  // namespace

Nemesis::Nemesis(Cluster& cluster, SlotSet victims)
    : cluster_(cluster),
      world_(cluster.world()),
      random_(world_.random()),
      victims_(victims),
      longest_gap_(random_.OneOf({200ms, 500ms, 1200ms})),
      longest_fault_(random_.OneOf({600ms, 2000ms, 4000ms})) {
  // With few kinds on, each goes deep. With many, they meet.
  const double share = random_.OneOf({0.15, 0.3, 0.6});
  for (const Fault fault : {&Nemesis::Crash, &Nemesis::CrashMidWrite, &Nemesis::CutPower, &Nemesis::StopGracefully,
                            &Nemesis::Pause, &Nemesis::StallDisk, &Nemesis::FillDisk, &Nemesis::Wipe,
                            &Nemesis::RollBack, &Nemesis::StepWallClock, &Nemesis::Partition, &Nemesis::CutLinks,
                            &Nemesis::Flap, &Nemesis::Storm, &Nemesis::ResetConnection, &Nemesis::DisturbCalls}) {
    if (random_.Chance(share)) faults_.push_back(fault);
  }
  if (faults_.empty()) faults_ = {&Nemesis::Crash, &Nemesis::CutLinks};
  if (!victims.empty()) StrikeLater();
}

void Nemesis::Stop() {
  stopped_ = true;
  world_.Trace("nemesis", "stops");
  cluster_.network().SetClimate({});
  cluster_.network().Heal();
  for (Node& node : cluster_) {
    node.Relieve();
    if (node.stopping()) node.Crash(Disk::Unsynced::kKept);
  }
  // A planned crash may already be under way.
  world_.RunFor(1ms);

  SlotSet gone;
  const bool settled = !cluster_.has_spares() && Lost().empty() && std::ranges::all_of(cluster_, &Node::IsVoter);
  if (settled && random_.Chance(0.3)) gone = AnyOf(victims_);
  while (!cluster_.IsMajority(cluster_.everyone() - gone)) gone.erase(random_.Member(gone));
  for (const Slot slot : gone) cluster_[slot].Crash();
  cluster_.Start(cluster_.everyone() - gone);
}

void Nemesis::StrikeLater() {
  Later(random_.Between(1ms, longest_gap_), [this] {
    Node& victim = cluster_[random_.Member(victims_)];
    (this->*random_.Pick(faults_))(victim);
    StrikeLater();
  });
}

void Nemesis::Crash(Node& victim) {
  victim.Crash(random_.OneOf({Disk::Unsynced::kLost, Disk::Unsynced::kKept, Disk::Unsynced::kAnyPrefix}));
  StartLater(victim);
}

// A failed sync looks the same: the node exits, and the write may or may not come back.
void Nemesis::CrashMidWrite(Node& victim) {
  victim.CrashDuringNextWrite(random_.Pick(kLanes), random_.OneOf({Disk::Unsynced::kLost, Disk::Unsynced::kAnyPrefix}));
  const Duration poll = random_.Spread(20ms, 1s);
  for (Duration delay = poll; delay < 3s; delay += poll)
    Later(delay, [this, &victim] { cluster_.Start(victim.only()); });
}

void Nemesis::CutPower(Node& victim) {
  world_.Trace("nemesis", "cuts the power");
  for (const Slot slot : random_.Chance(0.5) ? victims_ : AnyOf(victims_) | victim.only()) {
    cluster_[slot].Crash();
    StartLater(cluster_[slot]);
  }
}

void Nemesis::StopGracefully(Node& victim) {
  victim.StopGracefully();
  StartLater(victim);
  Later(victim.config().lease + 10ms, [this, &victim] { StartLater(victim); });
}

void Nemesis::Pause(Node& victim) {
  const Duration span = Span();
  const int lanes = random_.OneOf({1, 2, 3, 3});
  world_.Trace("nemesis", "pauses ",
               lanes == 1   ? "the control lane of "
               : lanes == 2 ? "the replicate lane of "
                            : "",
               victim.name(), " for ", span.count(), " us");
  if (lanes != 2) victim.control().process().Pause(span);
  if (lanes != 1) victim.replicate().process().Pause(span);
}

void Nemesis::StallDisk(Node& victim) {
  const Duration span = Span();
  world_.Trace("nemesis", "stalls the disk of ", victim.name(), " for ", span.count(), " us");
  victim.disk().Stall(span);
  // That leaves many writes to lose.
  if (random_.Chance(0.3)) Later(random_.Between({}, span), [this, &victim] { Crash(victim); });
}

void Nemesis::FillDisk(Node& victim) {
  world_.Trace("nemesis", "fills the disk of ", victim.name());
  victim.SetRoom(random_.OneOf({Node::Room::kLow, Node::Room::kNone}));
  Later(Span(), [this, &victim] {
    world_.Trace("nemesis", "frees the disk of ", victim.name());
    victim.SetRoom(Node::Room::kAmple);
  });
}

void Nemesis::Wipe(Node& victim) {
  if (!MayLoseStore(victim)) return;
  lost_.insert(victim.slot());
  cluster_.Wipe(victim.slot());
  StartLater(victim);
}

void Nemesis::RollBack(Node& victim) {
  // A newcomer would have no evidence against it.
  if (cluster_.has_spares()) return Wipe(victim);
  std::optional<Snapshot>& snapshot = snapshots_[victim.slot()];
  if (!snapshot || snapshot->store_generation != victim.store_generation()) {
    if (!victim.IsVoter() || Lost().contains(victim.slot())) return;
    world_.Trace("nemesis", "takes a snapshot of ", victim.name());
    snapshot = {victim.disk().synced(), victim.store_generation()};
    if (random_.Chance(0.7)) Crash(victim);
    return;
  }
  if (!MayLoseStore(victim) || !Lost().empty() || !EveryPeerCanTell(victim, snapshot->records)) return;
  lost_.insert(victim.slot());
  for (size_t lane = 0; lane < kLanes.size(); ++lane) {
    rolled_back_store_ids_[victim.slot()][lane] = RosterOf(snapshot->records, kLanes[lane]).store_id();
  }
  victim.ReplaceStore(snapshot->records);
  StartLater(victim);
}

// A store that has gone backwards is safe only where peers have the evidence.
bool Nemesis::EveryPeerCanTell(const Node& victim, const Records& snapshot) {
  return std::ranges::all_of(kLanes, [&](core::Lane lane) {
    const internal::RosterRecord old = RosterOf(snapshot, lane);
    return std::ranges::all_of(cluster_, [&](const Node& peer) {
      if (&peer == &victim) return true;
      const internal::RosterRecord roster = RosterOf(peer.disk().synced(), lane);
      const int index = static_cast<int>(victim.slot().value()) - 1;
      return index < roster.peers_size() && roster.peers(index).store_id() == old.store_id() &&
             roster.peers(index).writes() > old.writes();
    });
  });
}

SlotSet Nemesis::Lost() {
  return lost_ = lost_.Where([this](Slot slot) {
    const Node& node = cluster_[slot];
    const auto still_stale = [&](size_t lane) {
      return RosterOf(node.disk().synced(), kLanes[lane]).store_id() == rolled_back_store_ids_[slot][lane];
    };
    return !node.IsVoter() || still_stale(0) || still_stale(1);
  });
}

bool Nemesis::MayLoseStore(const Node& victim) {
  // A wiped peer would forget the evidence against a store that was rolled back.
  const bool awaits_detection = !Lost().Where([&](Slot slot) { return cluster_[slot].IsVoter(); }).empty();
  return !awaits_detection && cluster_.IsMajority(cluster_.everyone() - Lost() - victim.only());
}

void Nemesis::StepWallClock(Node& victim) {
  world_.Trace("nemesis", "steps the wall clock of ", victim.name());
  victim.StepWallClock(random_.Between(-1200s, 1200s));
}

void Nemesis::Partition(Node& victim) {
  const SlotSet side = AnyOf(victims_) | victim.only();
  const SlotSet rest = cluster_.everyone() - side;
  const int ways = random_.OneOf({1, 2, 3, 3});
  world_.Trace("nemesis", "cuts ", cluster_.config().NamesOf(side),
               ways == 1   ? " -> "
               : ways == 2 ? " <- "
                           : " <-> ",
               cluster_.config().NamesOf(rest));
  if (ways != 2) cluster_.network().CutOneWay(side, rest);
  if (ways != 1) cluster_.network().CutOneWay(rest, side);
  HealLater(side, rest);
}

void Nemesis::CutLinks(Node& victim) {
  const SlotSet peers = cluster_.everyone() - victim.only();
  const SlotSet deaf = AnyOf(peers);
  const SlotSet mute = random_.Chance(0.5) ? deaf : AnyOf(peers);
  world_.Trace("nemesis", "cuts ", victim.name(), " -> {", cluster_.config().NamesOf(deaf), "} and <- {",
               cluster_.config().NamesOf(mute), "}");
  cluster_.network().CutOneWay(victim.only(), deaf);
  cluster_.network().CutOneWay(mute, victim.only());
  HealLater(victim.only(), deaf | mute);
}

void Nemesis::Flap(Node& victim) {
  const SlotSet peers = AnyOf(cluster_.everyone() - victim.only());
  const Duration period = random_.Spread(40ms, 1200ms);
  world_.Trace("nemesis", "flaps ", victim.name(), " <-> {", cluster_.config().NamesOf(peers), "} every ",
               period.count(), " us");
  for (Duration at{}, end = Span(); at <= end; at += period) {
    Later(at, [this, &victim, peers] { cluster_.network().Cut(victim.only(), peers); });
    Later(at + period / 2, [this, &victim, peers] { cluster_.network().Heal(victim.only(), peers); });
  }
}

void Nemesis::Storm(Node& victim) {
  const Weather weather{.longest_delay = random_.OneOf<Duration>({1ms, 50ms, 600ms}),
                        .loss = random_.OneOf({0.0, 0.2, 0.6}),
                        .duplication = random_.OneOf({0.0, 0.3}),
                        .straying = random_.OneOf({0.0, 0.3, 1.0})};
  const SlotSet side = AnyOf(victims_) | victim.only();
  world_.Trace("nemesis", "sends a storm over ", cluster_.config().NamesOf(side));
  cluster_.network().SetWeather(side, cluster_.everyone(), weather);
  if (random_.Chance(0.7)) cluster_.network().SetWeather(cluster_.everyone(), side, weather);
  HealLater(side, cluster_.everyone());
}

void Nemesis::ResetConnection(Node& victim) {
  for (const Slot peer : AnyOf(cluster_.everyone() - victim.only())) {
    world_.Trace("nemesis", "resets ", victim.name(), " <-> ", cluster_[peer].name());
    cluster_.network().Reset(victim.slot(), peer);
  }
}

void Nemesis::DisturbCalls(Node& victim) {
  world_.Trace("nemesis", "disturbs the calls to ", victim.name());
  const auto disturb = [this](const auto& calls) {
    for (const auto& [id, call] : calls) {
      if (random_.Chance(0.5)) continue;
      random_.Chance(0.5) ? call->Break(1s) : call->Stall(random_.Spread(50ms, 1500ms));
    }
  };
  disturb(victim.control().calls());
  disturb(victim.replicate().calls());
}

void Nemesis::Later(Duration delay, std::function<void()> event) {
  world_.After(delay, [this, event = std::move(event)] {
    if (!stopped_) event();
  });
}

void Nemesis::StartLater(Node& victim) {
  Later(random_.Chance(0.3) ? random_.Spread(1ms, 30ms) : Span(), [this, &victim] { cluster_.Start(victim.only()); });
}

void Nemesis::HealLater(SlotSet left, SlotSet right) {
  Later(Span(), [this, left, right] {
    world_.Trace("nemesis", "heals ", cluster_.config().NamesOf(left), " <-> ", cluster_.config().NamesOf(right));
    cluster_.network().Heal(left, right);
  });
}

}  // namespace epochcast::sim
