#include "core/broadcast/replication/replication.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/coverage.h"

namespace epochcast::core {

Replication::Replication(const Config& config, const KeyValueReader& store, Membership& membership, Logs& logs,
                         Copies& copies, ClusterClock& clock, Order& order)
    : config_(config),
      store_(store),
      membership_(membership),
      logs_(logs),
      copies_(copies),
      clock_(clock),
      order_(order),
      table_(config.budgets.remembered_removals),
      feeds_(config, membership, logs, copies_),
      sources_(config, membership, logs, copies_),
      snapshot_transfer_(membership, logs, order),
      copiers_(config, membership, order),
      pace_(2 * config.lease) {}

void Replication::Receive(Slot from, internal::Replication&& message, Instant now, NodeEffects& out) {
  const Membership::Arrival arrival = membership_.Receive(from, message.envelope(), now, out);
  if (arrival.new_boot) Forget(from);
  if (!arrival.usable) return;
  const auto span = table_.Receive(from, message.span(), arrival.echoes_valid);
  if (span == TableSync<OriginId>::Span::kGap) return;

  membership_.OnTableApplied(from, message.envelope(), now);
  for (const internal::LogEntry& entry : message.logs()) copies_.Record(from, entry);
  if (message.listening() && !conditions_[from].listening) membership_.Owe(SlotSet::Of(from));
  conditions_[from] = {message.listening(), message.room(), message.disk_free_bytes(), message.kept_bytes(),
                       message.settled_bytes()};
  clock_.OnReport(from, message.wall_micros(), now);
  order_.Receive(from, *message.mutable_order(), now);
  copiers_.OnMessage(from, message, now);

  for (internal::Batch& batch : *message.mutable_batches()) Accept(from, batch, now, out);
  if (message.has_snapshot_part()) snapshot_transfer_.OnPart(from, message.snapshot_part(), out);
  if (message.has_snapshot_request()) snapshot_requests_[from] = message.snapshot_request();
}

void Replication::Forget(Slot peer) {
  copies_.Forget(peer);
  table_.Forget(peer);
  feeds_.Forget(peer);
  order_.Forget(peer);
  if (peer != config_.self) conditions_[peer] = {};
  snapshot_requests_[peer].reset();
  ReviewAll();
}

void Replication::Accept(Slot from, internal::Batch& batch, Instant now, NodeEffects& out) {
  const OriginId origin(batch.header().origin());
  if (origin == own_origin_ || conditions_[config_.self].room == internal::ROOM_NONE) return;
  sources_.OnBatch(from, now);
  const LogMark& tip = logs_[origin].tip;
  // The sender sees from the next echo where this node really is.
  if (Seq(batch.header().first_seq()) != tip.seq + 1) return Reached(RarePath::kBatchOutOfOrder);
  if (batch.header().previous_checksum() == tip.checksum && IsSound(batch)) {
    return logs_.Append(std::make_shared<const internal::Batch>(std::move(batch)), out.write);
  }
  if (std::exchange(last_refused_, origin) == origin) return;
  out.Note(Notice::Level::kWarning,
           absl::StrCat("refusing origin ", origin.value(), " from ", config_.NameOf(from), " after message ",
                        tip.seq.value(), ": its checksums do not continue the log held here"));
}

void Replication::SetCondition(const Condition& condition) {
  const Condition before = std::exchange(conditions_[config_.self], condition);
  if ((condition.listening && !before.listening) || condition.room != before.room) membership_.Owe(membership_.hears());
}

void Replication::SetOwnOrigin(OriginId origin) {
  if (std::exchange(own_origin_, origin) == origin) return;
  Announce(origin);
  ReviewAll();
}

// A learner's copies count for nothing. A stalled or silent voter's still do: they are on its disk.
SlotSet Replication::CountedMembers() const {
  return config_.everyone().Where([&](Slot member) {
    const auto standing =
        member == config_.self ? membership_.roster().standing() : membership_.ReportOf(member).standing;
    return standing == internal::STANDING_VOTER;
  });
}

void Replication::Review(Instant now) {
  absl::btree_set<OriginId> changed = copies_.TakeChanged();
  for (const OriginId origin : logs_.TakeChanged()) {
    Announce(origin);
    changed.insert(origin);
  }
  const SlotSet counted = CountedMembers();
  if (std::exchange(counted_, counted) != counted) ReviewAll();
  if (std::exchange(review_all_, false)) {
    for (const auto& [origin, log] : logs_.all()) changed.insert(origin);
    for (const auto& [origin, copies] : copies_.all()) changed.insert(origin);
  }
  for (const OriginId origin : changed) {
    logs_.Commit(origin, copies_.Committed(origin, logs_[origin].synced.seq, counted_, config_));
    feeds_.Review(origin, origin == own_origin_);
    if (origin != own_origin_) sources_.Review(origin, now);
  }
  uint64_t furthest = 0;
  for (const Slot peer : membership_.current()) furthest = std::max(furthest, conditions_[peer].settled_bytes);
  pace_.Step(logs_.settled_bytes(), furthest, now);
}

// Those who wait for the change hear at once. For the rest it rides on the next message, which spares most of the
// messages that a broadcast would otherwise cause.
void Replication::Announce(OriginId origin) {
  table_.Changed(origin);
  const Log& log = logs_[origin];
  const bool synced_more = std::exchange(announced_[origin].synced, log.synced.seq) != log.synced.seq;
  const bool settled_more = std::exchange(announced_[origin].settled, log.settled.seq) != log.settled.seq;
  const BySlot<Copy>& copies = copies_[origin];
  membership_.Owe(membership_.hears().Where([&](Slot peer) {
    const Copy& copy = copies[peer];
    const bool sends_it = copy.writing || sources_[origin] == peer;
    const bool may_deliver_more =
        (settled_more && copy.settled < log.settled.seq) || (synced_more && copy.settled < log.synced.seq);
    return (synced_more && sends_it) || (conditions_[peer].listening && may_deliver_more);
  }));
}

void Replication::Send(Moment moment, BroadcastEffects& out) {
  const Instant now = moment.now;
  if (conditions_[config_.self].room != internal::ROOM_NONE) sources_.Step(now, out);
  for (const OriginId origin : sources_.TakeChanged()) {
    table_.Changed(origin);
    membership_.Owe(membership_.hears());
  }
  const Slot order_source = order_.SnapshotSource(now);
  const Slot snapshot_source = order_source ? order_source : sources_.SnapshotSource(now);
  const bool asks_for_snapshot = snapshot_transfer_.Step(snapshot_source);
  if (asks_for_snapshot) membership_.Owe(SlotSet::Of(snapshot_source));

  for (auto& [name, envelope] : membership_.TakeNotices()) {
    *out.sends_to_outdated.emplace_back(name, OutgoingReplication()).second.message.mutable_envelope() =
        std::move(envelope);
  }
  const SlotSet due = membership_.TakeDue(now, out);
  if (!membership_.roster().booted()) return;
  for (const Slot peer : config_.peers()) {
    const bool takes_batches = membership_.current().contains(peer) && conditions_[peer].room != internal::ROOM_NONE;
    std::vector<BatchPtr> batches;
    if (takes_batches && feeds_.Take(peer, batches)) out.WakeBy(now);
    const bool serves_snapshot = snapshot_requests_[peer] && CanServeSnapshot(logs_, order_.decided());
    if (batches.empty() && !due.contains(peer) && !serves_snapshot) continue;

    OutgoingReplication outgoing = Compose(peer, std::move(batches), moment);
    if (asks_for_snapshot && peer == snapshot_source) {
      *outgoing.message.mutable_snapshot_request() = snapshot_transfer_.Ask(outgoing.message.envelope().serial());
    }
    if (serves_snapshot) {
      const auto request = std::exchange(snapshot_requests_[peer], std::nullopt);
      *outgoing.message.mutable_snapshot_part() = ServeSnapshot(*request, config_, logs_, order_.decided(), store_);
    }
    out.Send(peer, std::move(outgoing));
  }
}

OutgoingReplication Replication::Compose(Slot to, std::vector<BatchPtr> batches, Moment moment) {
  OutgoingReplication outgoing{.batches = std::move(batches)};
  internal::Replication& message = outgoing.message;
  order_.Report(to, membership_.next_serial(), *message.mutable_order());
  membership_.Address(to, *message.mutable_envelope());
  const Condition& condition = conditions_[config_.self];
  message.set_listening(condition.listening);
  message.set_room(condition.room);
  message.set_disk_free_bytes(condition.disk_free_bytes);
  message.set_kept_bytes(condition.kept_bytes);
  message.set_settled_bytes(condition.settled_bytes);
  message.set_wall_micros(moment.wall_micros);

  table_.Send(to, membership_.hears().contains(to), *message.mutable_span(), [&](OriginId origin) {
    const Log& log = logs_[origin];
    internal::LogEntry& entry = *message.add_logs();
    entry.set_origin(origin.value());
    entry.set_base(log.base.seq.value());
    entry.set_settled(log.settled.seq.value());
    entry.set_synced(log.synced.seq.value());
    entry.set_synced_bytes(log.synced.bytes);
    entry.set_received(log.tip.seq.value());
    entry.set_writing(origin == own_origin_);
    entry.set_source(sources_[origin].value());
  });
  return outgoing;
}

}  // namespace epochcast::core
