#include "core/epoch/epoch_core.h"

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "core/coverage.h"
#include "core/limits.h"

namespace epochcast::core {
namespace {

std::string Format(Duration duration) { return absl::FormatDuration(absl::FromChrono(duration)); }

absl::Status CheckWatch(const Watch& watch) {
  if (watch.eventual && !watch.election.empty()) {
    return absl::InvalidArgumentError("only the cluster has an eventual sequence: name no election with it");
  }
  return CheckSize("the election name", watch.election.size(), kMaxNameBytes);
}

}  // namespace

EpochCore::EpochCore(Config config, const KeyValueReader& store, Moment moment)
    : config_(std::move(config)),
      membership_(config_, Lane::kControl, {.pulse = config_.heartbeat(), .stall_after = config_.lease}, store, moment),
      view_{.config = config_, .now = moment.now},
      eventual_(store),
      table_(config_, store, moment.now),
      old_leases_(store) {}

void EpochCore::OnPeerMessage(const std::string& sender, Incoming&& message, Moment moment) {
  const Slot from = membership_.Introduce(sender, message.envelope(), out_);
  Reconfigure();
  if (!from) return;
  const Membership::Arrival arrival = membership_.Receive(from, message.envelope(), moment.now, out_);
  if (arrival.new_boot) {
    Survey(moment.now);
    table_.Forget(from, view_, out_);
    eventual_.Forget(from);
    view_.peers[from] = {};
    echoes_[from].reset();
  }
  if (!arrival.usable || !arrival.echoes_valid) return;
  const TableFeed::Arrival piece = table_.Receive(from, message);
  if (piece.wants_reply) membership_.Owe(SlotSet::Of(from));
  // An echo renews what the table acknowledges, in either direction, so it counts only together with that table.
  if (piece.usable) ApplyHeartbeat(from, message, moment.now);
}

void EpochCore::ApplyHeartbeat(Slot from, const internal::Heartbeat& heartbeat, Instant now) {
  membership_.OnTableApplied(from, heartbeat.envelope(), now);
  eventual_.OnEntry(from, heartbeat.eventual());
  echoes_[from] = heartbeat.sent_at();
  ClusterView::Peer& peer = view_.peers[from];
  const bool whole = !heartbeat.piece().more();
  peer.boot = membership_.roster().BootOf(from);
  peer.current_at = now;
  peer.old_leases_may_run = heartbeat.old_leases_may_run();
  peer.vouches = whole && heartbeat.envelope().standing() == internal::STANDING_VOTER;
  if (!heartbeat.has_sent_at_echo()) return;
  peer.echoed = std::clamp(Instant(Duration(heartbeat.sent_at_echo())), kLongAgo, now);
  if (whole) peer.table_as_of = peer.echoed;
  const Duration since_sent = now - peer.echoed;
  const Duration round_trip = since_sent - std::clamp(Duration(heartbeat.echo_age_micros()), Duration(), since_sent);
  round_trips_[from] = (3 * round_trips_[from].value_or(round_trip) + round_trip) / 4;
}

void EpochCore::OnOtherLane(const LaneReport& report) {
  membership_.OnOtherLane(report, out_);
  Reconfigure();
}

void EpochCore::Reconfigure() {
  const std::optional<Membership::Change> change = membership_.TakeChange();
  if (!change) return;
  table_.Vacate(change->gone, view_);
  for (const Slot slot : change->gone) {
    eventual_.Forget(slot);
    view_.peers[slot] = {};
    echoes_[slot].reset();
    round_trips_[slot].reset();
  }
  view_changed_ = true;
}

void EpochCore::OnSynced(WriteId id, Moment /*moment*/) {
  membership_.OnSynced(id);
  table_.OnSynced();
}

void EpochCore::OnRequest(CallId call, Request&& request, Moment moment) {
  Survey(moment.now);
  std::visit([&](auto& what) { Handle(call, what); }, request);
}

void EpochCore::Stop(Moment /*moment*/) {
  stopping_ = true;
  table_.SetStopping(true, out_);
}

EpochEffects EpochCore::Poll(Moment moment) {
  membership_.OnWallClock(moment.wall_micros);
  // The report may have come before this lane was in the cluster, and a cluster of one has no peer to repeat it.
  if (const LaneReport& other = membership_.other_lane(); other.members.version() > config_.members.version()) {
    membership_.OnOtherLane(other, out_);
    Reconfigure();
  }
  Survey(moment.now);
  Learn(moment);
  table_.SetStopping(stopping_ || membership_.members().role() == Configuration::Role::kLeaving, out_);
  handover_.Step(view_, out_);
  table_.StepDue(std::exchange(view_changed_, false), view_, out_);
  if (eventual_.Step(view_, out_)) membership_.Owe(config_.peers());
  if (eventual_.epoch() != eventual_watchers_.shown()) eventual_watchers_.Show(eventual_.epoch(), out_);
  NoteOwnEpoch();
  DismissClients();

  if (table_.TakeChanged()) membership_.Owe(membership_.hears());
  membership_.OnHandover(handover_.done_version());
  membership_.TellOtherLane(out_);
  membership_.roster().FinishWrite(moment.now, out_);
  for (const Slot peer : membership_.TakeDue(moment.now, out_)) out_.Send(peer, Compose(peer));
  for (auto& [name, envelope] : membership_.TakeNotices()) {
    *out_.sends_to_outdated.emplace_back(name, Outgoing()).second.mutable_envelope() = std::move(envelope);
  }
  return std::exchange(out_, {});
}

void EpochCore::Survey(Instant now) {
  view_changed_ |= membership_.Refresh(now, out_);
  const Roster& roster = membership_.roster();
  view_.now = now;
  view_.may_promise = roster.standing() == internal::STANDING_VOTER;
  if (view_.may_promise) old_leases_.Step(now, out_);
  view_.old_leases_may_run = old_leases_.may_run();
  view_.current = membership_.current();
  view_.voters = membership_.voters();
  view_.quorate = membership_.quorate();
  view_.start_ts = EpochTs(roster.founding().start_ts());
  view_.next_write = membership_.writes().next();
  view_.synced_write = membership_.writes().synced();
}

void EpochCore::Learn(Moment moment) {
  if (!membership_.recovering()) return;
  const bool has_census = membership_.LearnerHasCensus(moment.now);
  EpochTs floor;
  if (membership_.on_trust()) {
    // The member left out may have had the only word of a lease, and of a token.
    if (has_census && !census_since_) {
      census_since_ = moment.now;
      out_.Note(Notice::Level::kInfo, absl::StrCat("joining without ", config_.NamesOf(config_.join_without),
                                                   ": waiting ", Format(kMaxLease), " for any lease to run out"));
    }
    if (!has_census || moment.now < *census_since_ + kMaxLease) return;
    floor = membership_.TimestampFloor(table_.highest_forgotten_ts(), out_);
  }
  if (!has_census) return;
  table_.CopyFromPeers(view_, floor, out_);
  eventual_.CopyFromPeers(view_, out_.write);
  if (!config_.peers().Where([&](Slot peer) { return view_.peers[peer].old_leases_may_run; }).empty()) {
    old_leases_.Inherit(out_.write);
  }
  membership_.roster().BecomeVoter(out_);
}

void EpochCore::NoteOwnEpoch() {
  const Watchers& own = table_.Find("")->watchers;
  if (std::exchange(noted_ts_, own.shown_ts()) == own.shown_ts()) return;
  if (!own.shown()) return out_.Note(Notice::Level::kInfo, "no leader: the lease has lapsed or was released");
  ++leader_changes_;
  out_.Note(Notice::Level::kInfo,
            absl::StrCat("epoch ", noted_ts_.value(), " began: ", own.shown()->leader, " holds the lease"));
}

internal::Heartbeat EpochCore::Compose(Slot to) {
  internal::Heartbeat heartbeat;
  membership_.Address(to, *heartbeat.mutable_envelope());
  heartbeat.set_sent_at(view_.now.time_since_epoch().count());
  heartbeat.set_old_leases_may_run(old_leases_.may_run());
  *heartbeat.mutable_eventual() = eventual_.entry();
  const bool listens = membership_.reaches().contains(to);
  if (!table_.Send(to, listens, membership_.ReportOf(to).serial_echo, heartbeat)) {
    if (listens) Reached(RarePath::kEchoWithheld);
  } else if (echoes_[to]) {
    heartbeat.set_sent_at_echo(*echoes_[to]);
    heartbeat.set_echo_age_micros((view_.now - view_.peers[to].current_at).count());
  }
  // A census needs the whole table.
  if (heartbeat.piece().more()) heartbeat.mutable_envelope()->clear_probe_echo();
  return heartbeat;
}

void EpochCore::Handle(CallId call, Watch& watch) {
  absl::Status status = CheckWatch(watch);
  status.Update(CheckServing(/*eventual=*/true));
  status.Update(table_.CheckRoomFor(watch.election));
  if (!status.ok()) return End(call, status);

  HostedElection* hosted = watch.eventual ? nullptr : &table_.Open(watch.election);
  watches_[call] = hosted;
  if (hosted == nullptr) return eventual_watchers_.Add(call, out_);
  hosted->watchers.Add(call, out_);
  table_.Step(*hosted, view_, out_);
}

void EpochCore::Handle(CallId call, Close close) {
  const auto node = watches_.extract(call);
  if (node.empty()) return campaigners_.Handle(call, close);
  HostedElection* hosted = node.mapped();
  if (hosted == nullptr) return eventual_watchers_.Remove(call);
  hosted->watchers.Remove(call);
  table_.Step(*hosted, view_, out_);
}

void EpochCore::End(CallId call, absl::Status status) {
  Handle(call, Close{});
  out_.Indicate(call, Ended{std::move(status)});
}

// Sends clients elsewhere when this node can do nothing for them.
void EpochCore::DismissClients() {
  const absl::Status campaigns = CheckTakesCandidates();
  if (campaigns.ok()) return;
  campaigners_.Dismiss(campaigns);

  const absl::Status leased = CheckServing(/*eventual=*/false);
  const absl::Status eventual = CheckServing(/*eventual=*/true);
  if (leased.ok()) return;
  for (const auto& [call, hosted] : std::map(watches_)) {
    // A node that is cut off cannot vouch for an epoch. One that stops leaves its watchers to ask another.
    if (hosted != nullptr && !stopping_ && hosted->watchers.shown()) out_.Indicate(call, Shown{});
    if (const absl::Status& status = hosted != nullptr ? leased : eventual; !status.ok()) End(call, status);
  }
}

absl::Status EpochCore::CheckServing(bool eventual) const {
  if (stopping_) return absl::UnavailableError(absl::StrCat(config_.name(), " is stopping"));
  return eventual && !membership_.stalled() ? membership_.CheckVoter() : membership_.CheckConnected(view_.now);
}

absl::Status EpochCore::CheckTakesCandidates() const {
  const absl::Status serving = CheckServing(/*eventual=*/false);
  return serving.ok() ? membership_.CheckQuorate(view_.now) : serving;
}

absl::StatusOr<std::optional<Epoch>> EpochCore::Current(const Watch& watch) const {
  absl::Status status = CheckWatch(watch);
  status.Update(CheckServing(watch.eventual));
  if (!status.ok()) return status;
  if (watch.eventual) return eventual_watchers_.shown();
  const HostedElection* hosted = table_.Find(watch.election);
  return hosted == nullptr ? std::nullopt : hosted->watchers.shown();
}

absl::StatusOr<ElectionPage> EpochCore::ListElections(const std::string& after) const {
  if (absl::Status serving = CheckServing(/*eventual=*/false); !serving.ok()) return serving;
  return table_.List(after, view_.current);
}

bool EpochCore::stopped() const { return stopping_ && !table_.offering() && !membership_.owes(); }

EpochStatus EpochCore::status() const {
  const HostedElection& own = *table_.Find("");
  EpochStatus status{.epoch = own.watchers.shown(),
                     .leader_changes = leader_changes_,
                     .elections = table_.live(),
                     .names = table_.elections().size(),
                     .watchers = watches_.size(),
                     .candidates = campaigners_.candidates(),
                     .old_leases_left = old_leases_.left(view_.now)};
  if (const std::optional<Lease> lease = own.election.lease()) status.lease_left = lease->until - view_.now;
  for (const Slot peer : membership_.reaches()) {
    if (round_trips_[peer]) status.round_trips[config_.NameOf(peer)] = *round_trips_[peer];
  }
  return status;
}

}  // namespace epochcast::core
