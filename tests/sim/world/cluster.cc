#include "tests/sim/world/cluster.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace epochcast::sim {

using core::keys::Kind;

StoredLogs::StoredLogs(const Records& records) {
  const std::string prefix = core::keys::Of(Kind::kLog);
  records.Scan(prefix, prefix, [&](std::string_view key, std::string_view) {
    const core::OriginId origin(core::keys::NumberIn(key));
    const auto log = records.Read<internal::LogRecord>(key);
    delivered.Advance(core::Position{origin, core::Seq(log.settled().seq())});
    tips.Advance(core::Position{origin, core::Seq(log.tip().seq())});
    return true;
  });
}

core::Prefix StoredOrder(const Records& records) {
  const core::Config config;
  const core::WriteSequence writes;
  return core::DecidedLog(config, records, writes).prefix();
}

Cluster::Cluster(World& world, const ClusterOptions& options)
    : world_(world),
      has_spares_(options.spares != 0),
      machines_(options.config),
      steady_voters_(SlotSet::FromBits((1U << options.nodes) - 1)),
      network_(world, SlotSet::FromBits((1U << (options.nodes + options.spares)) - 1), options.weather,
               [this](Slot from, Slot to) { OnLinkUp(from, to); }) {
  for (int i = 0; i < options.nodes + options.spares; ++i) machines_.members.AddFounder({static_cast<char>('A' + i)});
  for (const Slot self : everyone()) {
    Connect(nodes_.emplace_back(world, self, options.config, options.disk, options.clocks_drift));
    GiveFlags(self);
    nodes_.back().on_exit = [this, self] {
      for (const Slot peer : everyone() - SlotSet::Of(self)) {
        if (network_.IsCut(self, peer)) continue;
        (*this)[peer].replicate().Input(
            [this, self](auto& driver) { driver.core().OnLinkDown(config().NameOf(self)); });
      }
    };
  }
  latest_members_ = nodes_.front().config().members;
}

void Cluster::Connect(Node& node) {
  const Slot self = node.slot();
  node.control().Connect({[this, self](const std::string& to, internal::Heartbeat&& message) {
                            SendHeartbeat(self, config().SlotOf(to), std::move(message));
                          },
                          [](const core::EpochIndication&) {}, [this, &node] { control_flushed(node); }});
  node.replicate().Connect({[this, self](const std::string& to, core::OutgoingReplication&& message) {
                              SendReplication(self, config().SlotOf(to), std::move(message));
                            },
                            [this, &node](const core::BroadcastIndication& indication) { Audit(node, indication); },
                            [this, &node] { NoteMembers(node, node.replicate().core().membership()); }});
}

void Cluster::GiveFlags(Slot machine) {
  core::Config& flags = (*this)[machine].config();
  flags.members = {};
  for (const Slot named : steady_voters_ | changing_ | SlotSet::Of(machine)) {
    const std::string& name = config().NameOf(named);
    flags.members.AddFounder(name, has_spares_ ? AddressOf(name) : "");
  }
  flags.self = flags.SlotOf(config().NameOf(machine));
}

Node& Cluster::AddRival(Slot slot) {
  Connect(rival_.emplace(world_, slot, (*this)[slot].config(), Disk::Traits(), /*drifts=*/false));
  return *rival_;
}

bool Cluster::IsMajority(SlotSet machines) const {
  for (uint32_t bits = changing_.bits();; bits = (bits - 1) & changing_.bits()) {
    if (!core::Quorum(steady_voters_ | SlotSet::FromBits(bits)).IsMajority(machines)) return false;
    if (bits == 0) return true;
  }
}

void Cluster::BeginChange(Slot machine) {
  steady_voters_.erase(machine);
  changing_.insert(machine);
}

void Cluster::EndChange(Slot machine, bool votes) {
  changing_.erase(machine);
  if (votes) steady_voters_.insert(machine);
}

void Cluster::NoteMembers(const Node& node, const core::Membership& membership) {
  const core::Configuration& members = membership.members().latest();
  if (members.version() == 1 || members.version() < latest_members_.version()) return;
  if (members.version() == latest_members_.version() && members != latest_members_) {
    world_.Fail(absl::StrCat("M1: ", node.name(), " has other members under version ", members.version()));
  }
  if (members.version() > latest_members_.version()) latest_members_ = members;
}

void Cluster::Wipe(Slot machine) {
  (*this)[machine].ReplaceStore();
  GiveFlags(machine);
}

void Cluster::RetireSpares() {
  for (const Slot spare : everyone() - steady_voters_) (*this)[spare].Crash();
  retired_ = machines_.everyone() - steady_voters_;
  for (const Slot machine : everyone()) GiveFlags(machine);
}

SlotSet Cluster::running() const {
  return everyone().Where([this](Slot slot) { return nodes_[slot.value() - 1].running(); });
}

void Cluster::Start(SlotSet slots) {
  for (const Slot slot : slots - running() - retired_) {
    (*this)[slot].Start();
    for (const Slot peer : running() - SlotSet::Of(slot)) {
      OnLinkUp(slot, peer);
      OnLinkUp(peer, slot);
    }
  }
}

bool Cluster::Converged() const {
  std::optional<core::Frontier> common;
  const auto has_ordered_all = [&](const Node& node) {
    return !node.running() || StoredOrder(node.disk().synced()).frontier == *common;
  };
  const bool delivered_all = std::ranges::all_of(nodes_, [&](const Node& node) {
    if (!node.running()) return true;
    const StoredLogs logs(node.disk().synced());
    if (!common) common = logs.tips;
    return !node.disk().busy(core::Lane::kReplicate) && logs.tips == *common && logs.delivered == *common;
  });
  return delivered_all && std::ranges::all_of(nodes_, has_ordered_all);
}

template <class Core>
void Cluster::Send(Slot from, Slot to, core::Lane which, Lane<Core>& lane, typename Core::Incoming&& message) {
  // Moving a message costs as much as making one, so only a pointer travels.
  const auto sent = std::make_shared<typename Core::Incoming>(std::move(message));
  const auto bytes = [&] { return sent->ByteSizeLong(); };
  network_.Send(from, to, which, bytes, [this, from, to, &lane, sent] {
    if (world_.Traces(Detail::kMessages) && lane.running()) {
      world_.Trace(config().NameOf(to), "from ", config().NameOf(from), ": ", sent->ShortDebugString());
    }
    const bool duplicated = sent.use_count() > 1;
    lane.Input([&sender = config().NameOf(from), &lane,
                own = duplicated ? std::make_shared<typename Core::Incoming>(*sent) : sent](auto& driver) {
      driver.OnPeerMessage(sender,
                           std::move(*(lane.has_twin() ? std::make_shared<typename Core::Incoming>(*own) : own)));
    });
  });
}

void Cluster::SendHeartbeat(Slot from, Slot to, internal::Heartbeat&& message) {
  if (control_tap) control_tap(from, to, message);
  if (rival_ && rival_->slot() == to)
    Send(from, to, core::Lane::kControl, rival_->control(), internal::Heartbeat(message));
  Send(from, to, core::Lane::kControl, (*this)[to].control(), std::move(message));
}

void Cluster::SendReplication(Slot from, Slot to, core::OutgoingReplication&& outgoing) {
  for (const core::BatchPtr& batch : outgoing.batches) *outgoing.message.add_batches() = *batch;
  if (replicate_tap) replicate_tap(from, to, outgoing.message);
  if (rival_ && rival_->slot() == to) {
    Send(from, to, core::Lane::kReplicate, rival_->replicate(), internal::Replication(outgoing.message));
  }
  Send(from, to, core::Lane::kReplicate, (*this)[to].replicate(), std::move(outgoing.message));
}

void Cluster::OnLinkUp(Slot from, Slot to) {
  const auto hint = [&peer = config().NameOf(to)](auto& driver) { driver.OnLinkUp(peer); };
  (*this)[from].control().Input(hint);
  (*this)[from].replicate().Input(hint);
}

// Once a change is complete, that must be a majority of the new voters.
bool Cluster::IsOnMajority(core::Position position) const {
  const SlotSet holders = latest_members_.everyone().Where([&](Slot slot) {
    return nodes_[config().SlotOf(latest_members_[slot].name).value() - 1].disk().ever_held().Covers(position);
  });
  return latest_members_.quorum().IsMajority(holders) || latest_members_.former_quorum().IsMajority(holders);
}

// Clients would see these faults only if just the right disks then failed.
void Cluster::Audit(const Node& node, const core::BroadcastIndication& indication) {
  NoteMembers(node, node.replicate().core().membership());
  const auto audit = [&](core::Position first, uint32_t count, const char* claim) {
    const core::Position last{first.origin, first.seq + (count - 1)};
    if (IsOnMajority(last)) return;
    world_.Fail(absl::StrCat("B1: ", node.name(), claim, last.origin.value(), ":", last.seq.value(),
                             ", which no majority has synced"));
  };
  if (const auto* acknowledged = std::get_if<core::Acknowledged>(&indication)) {
    for (const core::Acknowledgement& run : acknowledged->runs) audit(run.first, run.count, " acknowledged ");
  } else if (const auto* page = std::get_if<core::Page>(&indication)) {
    for (const core::Slice& slice : page->slices) {
      audit(slice.first, slice.count, " delivered ");
      const auto log =
          node.disk().synced().Read<internal::LogRecord>(core::keys::Of(Kind::kLog, slice.first.origin.value()));
      if (log.settled().seq() < slice.first.seq.value() + slice.count - 1) {
        world_.Fail("B2: " + node.name() + " showed a message before it had synced its delivery");
      }
    }
  }
}

}  // namespace epochcast::sim
