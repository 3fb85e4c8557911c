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
      network_(world, SlotSet::FromBits((1U << options.nodes) - 1), options.weather,
               [this](Slot from, Slot to) { OnLinkUp(from, to); }) {
  core::Config config = options.config;
  for (int i = 0; i < options.nodes; ++i) config.members.AddFounder({static_cast<char>('A' + i)});
  for (const Slot self : config.everyone()) {
    config.self = self;
    Connect(nodes_.emplace_back(world, config, options.disk, options.clocks_drift));
    nodes_.back().on_exit = [this, self] {
      for (const Slot peer : everyone() - SlotSet::Of(self)) {
        if (!network_.IsCut(self, peer))
          (*this)[peer].replicate().Input([self](auto& driver) { driver.core().OnLinkDown(self); });
      }
    };
  }
}

void Cluster::Connect(Node& node) {
  const Slot self = node.slot();
  node.control().Connect(
      {[this, self](Slot to, internal::Heartbeat&& message) { SendHeartbeat(self, to, std::move(message)); },
       [](const core::EpochIndication&) {}, [this, &node] { control_flushed(node); }});
  node.replicate().Connect(
      {[this, self](Slot to, core::OutgoingReplication&& message) { SendReplication(self, to, std::move(message)); },
       [this, &node](const core::BroadcastIndication& indication) { Audit(node, indication); }});
}

Node& Cluster::AddRival(Slot slot) {
  Connect(rival_.emplace(world_, (*this)[slot].config(), Disk::Traits(), /*drifts=*/false));
  return *rival_;
}

SlotSet Cluster::running() const {
  return everyone().Where([this](Slot slot) { return nodes_[slot.value() - 1].running(); });
}

void Cluster::Start(SlotSet slots) {
  for (const Slot slot : slots - running()) {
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
    lane.Input([from, &lane, own = duplicated ? std::make_shared<typename Core::Incoming>(*sent) : sent](auto& driver) {
      driver.OnPeerMessage(from, std::move(*(lane.has_twin() ? std::make_shared<typename Core::Incoming>(*own) : own)));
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
  const auto hint = [to](auto& driver) { driver.OnLinkUp(to); };
  (*this)[from].control().Input(hint);
  (*this)[from].replicate().Input(hint);
}

// Clients would see these faults only if just the right disks then failed.
void Cluster::Audit(const Node& node, const core::BroadcastIndication& indication) {
  const auto audit = [&](core::Position first, uint32_t count, const char* claim) {
    const core::Position last{first.origin, first.seq + (count - 1)};
    const auto copies =
        std::ranges::count_if(nodes_, [&](const Node& other) { return other.disk().ever_held().Covers(last); });
    if (2 * static_cast<size_t>(copies) > nodes_.size()) return;
    world_.Fail(absl::StrCat("B1: ", node.name(), claim, last.origin.value(), ":", last.seq.value(), ", which only ",
                             copies, " have synced"));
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
