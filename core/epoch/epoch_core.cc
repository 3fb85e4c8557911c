#include "core/epoch/epoch_core.h"

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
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

void EpochCore::OnPeerMessage(Slot from, Incoming&& message, Moment moment) {
  const Membership::Arrival arrival = membership_.Receive(from, message.envelope(), moment.now, out_);
  if (arrival.new_boot) {
    Survey(moment.now);
    table_.Forget(from, view_, out_);
    eventual_.Forget(from);
    view_.peers[from] = {};
    echoes_[from].reset();
  }
  // An echo renews what the table acknowledges, in either direction, so it counts only together with that table.
  if (!arrival.usable || !table_.Receive(from, message, arrival.echoes_valid)) return;
  membership_.OnTableApplied(from, message.envelope(), moment.now);
  eventual_.OnEntry(from, message.eventual());
  echoes_[from] = message.sent_at();
  ClusterView::Peer& peer = view_.peers[from];
  peer.boot = membership_.roster().BootOf(from);
  peer.current_at = moment.now;
  peer.old_leases_may_run = message.old_leases_may_run();
  if (arrival.echoes_valid && message.has_sent_at_echo()) {
    peer.echoed = std::clamp(Instant(Duration(message.sent_at_echo())), kLongAgo, moment.now);
  }
}

void EpochCore::OnLinkUp(Slot peer) { membership_.Owe(SlotSet::Of(peer)); }

void EpochCore::OnSynced(WriteId id, Moment /*moment*/) {
  membership_.OnSynced(id);
  table_.OnSynced();
}

void EpochCore::OnRequest(CallId call, Request&& request, Moment moment) {
  Survey(moment.now);
  std::visit([&](auto& what) { Handle(call, what); }, request);
}

void EpochCore::Stop(Moment /*moment*/) {
  if (!std::exchange(stopping_, true)) table_.Stop(out_);
}

EpochEffects EpochCore::Poll(Moment moment) {
  Survey(moment.now);
  Learn(moment);
  table_.StepDue(std::exchange(view_changed_, false), view_, out_);
  if (eventual_.Step(view_, out_)) membership_.Owe(config_.peers());
  if (eventual_.epoch() != eventual_watchers_.shown()) eventual_watchers_.Show(eventual_.epoch(), out_);
  NoteOwnEpoch();
  DismissClients();

  if (table_.TakeChanged()) membership_.Owe(membership_.hears());
  membership_.roster().FinishWrite(moment.now, out_);
  for (const Slot peer : membership_.TakeDue(moment.now, out_)) out_.Send(peer, Compose(peer));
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
  if (!membership_.roster().learning()) return;
  const bool has_census = membership_.LearnerHasCensus(moment.now);
  EpochTs floor;
  if (const SlotSet left_out = membership_.left_out(); !left_out.empty()) {
    // The member left out may have had the only word of a lease, and of a token.
    if (has_census && !census_since_) {
      census_since_ = moment.now;
      out_.Note(Notice::Level::kInfo, absl::StrCat("joining without ", config_.NamesOf(left_out), ": waiting ",
                                                   Format(kMaxLease), " for any lease to run out"));
    }
    if (!census_since_ || moment.now < *census_since_ + kMaxLease) return;
    floor = EpochTs(std::max<int64_t>(moment.wall_micros, 0));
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
  out_.Note(Notice::Level::kInfo, absl::StrCat("epoch ", noted_ts_.value(),
                                               " began: ", config_.NameOf(own.shown()->leader), " holds the lease"));
}

internal::Heartbeat EpochCore::Compose(Slot to) {
  internal::Heartbeat heartbeat;
  membership_.Address(to, *heartbeat.mutable_envelope());
  heartbeat.set_sent_at(view_.now.time_since_epoch().count());
  if (echoes_[to]) heartbeat.set_sent_at_echo(*echoes_[to]);
  heartbeat.set_old_leases_may_run(old_leases_.may_run());
  *heartbeat.mutable_eventual() = eventual_.entry();
  table_.Send(to, membership_.hears().contains(to), heartbeat);
  return heartbeat;
}

void EpochCore::Handle(CallId call, Watch& watch) {
  absl::Status status = CheckWatch(watch);
  status.Update(CheckServing(/*eventual=*/true));
  status.Update(CheckRoomFor(watch.election));
  if (!status.ok()) return End(call, status);

  HostedElection* hosted = watch.eventual ? nullptr : &table_.Open(watch.election);
  calls_[call] = {hosted, /*campaigning=*/false};
  if (hosted == nullptr) return eventual_watchers_.Add(call, out_);
  hosted->watchers.Add(call, out_);
  table_.Step(*hosted, view_, out_);
}

void EpochCore::Handle(CallId call, Join& join) {
  if (calls_.contains(call)) return End(call, absl::InvalidArgumentError("a campaign joins only once"));
  if (absl::Status status = CheckJoin(join); !status.ok()) return End(call, status);
  HostedElection& hosted = table_.Open(join.election);
  calls_[call] = {&hosted, /*campaigning=*/true};
  hosted.candidates.Add(
      {call, join.ttl.value_or(config_.lease), std::make_shared<const std::string>(std::move(join.value))}, view_.now);
  Handle(call, KeepAlive{join.sent_at});
}

void EpochCore::Handle(CallId call, KeepAlive keep_alive) {
  const auto found = calls_.find(call);
  if (found == calls_.end() || !found->second.campaigning) return;
  HostedElection& hosted = *found->second.hosted;
  // A grant that has run out must end its epoch before the client counts as awake again.
  table_.Step(hosted, view_, out_);
  hosted.candidates.Hear(call, view_.now);
  table_.Step(hosted, view_, out_);
  hosted.candidates.Answer(call, keep_alive.sent_at, hosted.election.lease(), view_.now, out_);
}

void EpochCore::Handle(CallId call, Resign /*resign*/) {
  const auto found = calls_.find(call);
  if (found == calls_.end() || !found->second.campaigning) return;
  found->second.hosted->candidates.Resign(call);
  End(call, absl::OkStatus());
}

void EpochCore::Handle(CallId call, Close /*close*/) {
  const auto node = calls_.extract(call);
  if (node.empty()) return;
  HostedElection* hosted = node.mapped().hosted;
  if (hosted == nullptr) return eventual_watchers_.Remove(call);
  hosted->watchers.Remove(call);
  hosted->candidates.Remove(call);
  table_.Step(*hosted, view_, out_);
}

void EpochCore::End(CallId call, absl::Status status) {
  Handle(call, Close{});
  out_.Indicate(call, Ended{std::move(status)});
}

// Sends clients elsewhere when this node can do nothing for them. A holder stays for as long as its grant runs.
void EpochCore::DismissClients() {
  if (calls_.empty()) return;
  const absl::Status leased = CheckServing(/*eventual=*/false);
  absl::Status campaigns = leased;
  campaigns.Update(membership_.CheckQuorate(view_.now));
  if (campaigns.ok()) return;

  const auto end_all = [&](const auto calls, const absl::Status& status) {
    if (status.ok()) return;
    for (const CallId call : calls) End(call, status);
  };
  end_all(eventual_watchers_.calls(), CheckServing(/*eventual=*/true));
  for (const auto& [name, hosted] : table_.elections()) {
    end_all(hosted.candidates.NotHolding(), campaigns);
    // A node that is cut off cannot vouch for an epoch. One that stops leaves its watchers to ask another.
    if (!leased.ok() && !stopping_ && hosted.watchers.shown()) {
      for (const CallId call : hosted.watchers.calls()) out_.Indicate(call, Shown{});
    }
    end_all(hosted.watchers.calls(), leased);
  }
}

absl::Status EpochCore::CheckServing(bool eventual) const {
  if (stopping_) return absl::UnavailableError(absl::StrCat(config_.NameOf(config_.self), " is stopping"));
  return eventual && !membership_.stalled() ? membership_.CheckVoter() : membership_.CheckConnected(view_.now);
}

absl::Status EpochCore::CheckJoin(const Join& join) const {
  if (join.election.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the election name is empty: give it 1 to ", kMaxNameBytes, " bytes"));
  }
  absl::Status status = CheckSize("the election name", join.election.size(), kMaxNameBytes);
  status.Update(CheckSize("the value", join.value.size(), kMaxValueBytes));
  if (join.ttl && (*join.ttl < config_.lease || *join.ttl > kMaxLease)) {
    status.Update(absl::InvalidArgumentError(absl::StrCat("the ttl is ", Format(*join.ttl),
                                                          ", and must be from the node's lease of ",
                                                          Format(config_.lease), " to 60s")));
  }
  status.Update(CheckServing(/*eventual=*/false));
  status.Update(membership_.CheckQuorate(view_.now));
  status.Update(CheckRoomFor(join.election));
  return status;
}

absl::Status EpochCore::CheckRoomFor(const std::string& election) const {
  const HostedElection* hosted = table_.Find(election);
  if (table_.live() < kMaxElections || election.empty() || (hosted != nullptr && hosted->live)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(config_.NameOf(config_.self), " has reached its limit of ", kMaxElections, " live elections"));
}

absl::StatusOr<std::optional<Epoch>> EpochCore::Current(const Watch& watch) const {
  absl::Status status = CheckWatch(watch);
  status.Update(CheckServing(watch.eventual));
  if (!status.ok()) return status;
  if (watch.eventual) return eventual_watchers_.shown();
  const HostedElection* hosted = table_.Find(watch.election);
  return hosted == nullptr ? std::nullopt : hosted->watchers.shown();
}

bool EpochCore::stopped() const { return stopping_ && !table_.offering() && !membership_.owes(); }

EpochStatus EpochCore::status() const {
  const HostedElection& own = *table_.Find("");
  EpochStatus status{.epoch = own.watchers.shown(),
                     .leader_changes = leader_changes_,
                     .elections = table_.live(),
                     .names = table_.elections().size()};
  if (const std::optional<Lease> lease = own.election.lease()) status.lease_left = lease->until - view_.now;
  for (const auto& [id, call] : calls_) ++(call.campaigning ? status.candidates : status.watchers);
  return status;
}

}  // namespace epochcast::core
