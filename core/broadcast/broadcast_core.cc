#include "core/broadcast/broadcast_core.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace epochcast::core {
namespace {

constexpr Duration kLearnerReportPeriod = std::chrono::seconds(2);

Membership::Timing TimingOf(const Config& config) {
  // A busy disk takes far longer over megabytes of batches than over an epoch.
  return {.pulse = 2 * config.heartbeat(), .stall_after = 4 * config.lease};
}

MemberStatus::State StateOf(internal::Standing standing, bool stalled, internal::Room room) {
  using State = MemberStatus::State;
  if (standing == internal::STANDING_LEARNER) return State::kLearner;
  if (standing != internal::STANDING_VOTER) return State::kFounding;
  if (stalled) return State::kStalled;
  return room == internal::ROOM_UNSPECIFIED ? State::kVoter : State::kFull;
}

}  // namespace

BroadcastCore::BroadcastCore(Config config, const KeyValueReader& store, Moment moment)
    : config_(std::move(config)),
      now_(moment.now),
      membership_(config_, Lane::kReplicate, TimingOf(config_), store, moment),
      logs_(config_, store, membership_.roster()),
      retention_(config_, store, logs_),
      eraser_(config_, store, membership_.roster(), logs_, moment.now),
      replication_(config_, store, membership_, logs_, eraser_),
      own_log_(config_, store, membership_, logs_, replication_.copies()),
      rounds_(config_, membership_, logs_, replication_.copies()),
      publishers_(config_, membership_.roster(), logs_, own_log_, rounds_),
      subscribers_(config_, membership_.roster(), logs_, store, rounds_),
      operator_calls_(membership_.roster(), logs_, rounds_),
      next_note_(moment.now + config_.lease) {}

void BroadcastCore::OnPeerMessage(Slot from, Incoming&& message, Moment moment) {
  replication_.Receive(from, std::move(message), moment.now, out_);
}

void BroadcastCore::OnLinkUp(Slot peer) { membership_.Owe(SlotSet::Of(peer)); }

void BroadcastCore::OnSynced(WriteId id, Moment /*moment*/) {
  membership_.OnSynced(id);
  logs_.OnSynced(id);
}

void BroadcastCore::OnRequest(CallId call, Request&& request, Moment /*moment*/) {
  std::visit([&](auto& what) { Handle(call, what); }, request);
}

void BroadcastCore::OnDiskSpace(uint64_t free_bytes, uint64_t reserve_bytes) {
  disk_free_bytes_ = free_bytes;
  // The margin lets batches that are already under way commit everywhere.
  room_ = free_bytes < reserve_bytes / 2 ? internal::ROOM_NONE
          : free_bytes < reserve_bytes   ? internal::ROOM_LOW
                                         : internal::ROOM_UNSPECIFIED;
}

void BroadcastCore::Stop(Moment /*moment*/) {
  stopping_ = true;
  const absl::Status status = CheckServing();
  publishers_.EndAll(status, out_);
  subscribers_.EndAll(status, out_);
  operator_calls_.EndAll(status, out_);
}

BroadcastEffects BroadcastCore::Poll(Moment moment) {
  membership_.OnWallClock(moment.wall_micros);
  Refresh(moment.now);
  Deliver();
  ServeClients(moment);
  retention_.Step(moment, out_);
  eraser_.Step(moment, out_);
  Learn();
  NoteReadiness();

  // With nobody waiting for them, deliveries share the next batch's sync.
  const bool deliveries_wanted = listening() || now_ >= deliveries_due_;
  if (deliveries_wanted || !out_.write.empty()) deliveries_due_ = now_ + config_.heartbeat();
  logs_.Record(deliveries_wanted, out_.write);
  membership_.roster().FinishWrite(now_, out_);

  replication_.SetCondition({listening(), room_, disk_free_bytes_, logs_.kept_bytes()});
  replication_.Review(now_);
  replication_.Send(now_, out_);
  return std::exchange(out_, {});
}

void BroadcastCore::Refresh(Instant now) {
  now_ = now;
  if (membership_.Refresh(now, out_)) replication_.ReviewAll();
  readiness_.Step();
}

void BroadcastCore::Deliver() {
  replication_.Review(now_);
  if (logs_.Settle()) out_.WakeBy(now_);
}

void BroadcastCore::ServeClients(Moment moment) {
  const bool settled = std::exchange(settled_bytes_seen_, logs_.settled_bytes()) != logs_.settled_bytes();
  const bool delivered = std::exchange(delivered_bytes_seen_, logs_.delivered_bytes()) != logs_.delivered_bytes();
  const bool round_ended = rounds_.Step(now_, out_);

  own_log_.Claim(/*waiting=*/publishers_.size() != 0, now_, out_);
  replication_.SetOwnOrigin(own_log_.origin());
  own_log_.Review();
  publishers_.Admit(settled || delivered || round_ended, moment, out_);
  own_log_.SealIfDiskIdle(moment, out_.write);
  publishers_.Acknowledge(out_);
  if (publishers_.size() != 0) {
    if (const absl::Status connected = CheckConnected(); !connected.ok()) publishers_.EndAll(connected, out_);
  }

  const absl::Status following = CheckFollowing();
  ServeSubscribers(delivered || round_ended, following);
  operator_calls_.Step(following, out_);
  if (rounds_.wants_step()) out_.WakeBy(now_);
}

// Until a majority has joined, the cluster's id can be lost with one disk, and so no cursor may name it.
void BroadcastCore::ServeSubscribers(bool news, const absl::Status& following) {
  if (!established_) news = established_ = !logs_.delivered().empty() || !membership_.quorate().empty();
  if (established_) return subscribers_.Serve(news, following, now_, out_);
  if (!following.ok()) subscribers_.EndAll(following, out_);
}

// A learner votes once it has all that the others held after the last of them shut out its old store.
void BroadcastCore::Learn() {
  if (!membership_.roster().learning()) return;
  if (!membership_.LearnerHasCensus(now_)) return learning_target_.reset();
  if (!learning_target_) {
    learning_target_.emplace();
    for (const Slot peer : config_.peers() - membership_.left_out()) {
      learning_target_->Advance(replication_.copies().SyncedBeyond(peer, {}));
    }
  }
  if (std::ranges::all_of(*learning_target_, [&](Position end) { return logs_[end.origin].synced.seq >= end.seq; })) {
    membership_.roster().BecomeVoter(out_);
  }
}

void BroadcastCore::NoteReadiness() {
  if (now_ < next_note_) return;
  next_note_ = now_ + config_.heartbeat();
  const absl::Status status = ready();
  if (std::exchange(noted_readiness_, status) == status && !(membership_.roster().learning() && replication_.behind()))
    return;
  if (status.ok()) return out_.Note(Notice::Level::kInfo, "ready for broadcasts");
  out_.Note(Notice::Level::kWarning, absl::StrCat("not ready for broadcasts: ", status.message()));
  if (membership_.roster().learning()) next_note_ = now_ + kLearnerReportPeriod;
}

bool BroadcastCore::listening() const {
  // An origin without a majority of its own learns from its peers' deliveries what is committed.
  return subscribers_.size() != 0 || rounds_.running() || publishers_.waiting_for_deliveries() ||
         (publishers_.size() != 0 && !membership_.quorate().contains(config_.self));
}

void BroadcastCore::Handle(CallId call, Publish& publish) {
  if (absl::Status connected = CheckConnected(); !connected.ok() && publish.first) {
    return out_.Indicate(call, Ended{std::move(connected)});
  }
  publishers_.OnPublish(call, std::move(publish), CheckRoom(), out_);
}

void BroadcastCore::Handle(CallId call, Subscribe& subscribe) {
  absl::Status status = CheckServing();
  if (status.ok()) status = subscribers_.Open(call, subscribe);
  if (!status.ok()) out_.Indicate(call, Ended{std::move(status)});
}

void BroadcastCore::Handle(CallId call, NextPage /*next*/) { subscribers_.OnNextPage(call); }

void BroadcastCore::Handle(CallId call, Trim& trim) {
  absl::Status status = CheckServing();
  if (status.ok()) status = operator_calls_.Open(call, trim);
  if (!status.ok()) out_.Indicate(call, Ended{std::move(status)});
}

void BroadcastCore::Handle(CallId call, CatchUp catch_up) {
  if (absl::Status status = CheckServing(); !status.ok()) return out_.Indicate(call, Ended{std::move(status)});
  operator_calls_.Open(call, catch_up);
}

void BroadcastCore::Handle(CallId call, Close /*close*/) {
  publishers_.Close(call);
  subscribers_.Close(call);
  operator_calls_.Close(call);
}

absl::Status BroadcastCore::CheckServing() const {
  if (stopping_) return absl::UnavailableError(absl::StrCat(config_.NameOf(config_.self), " is stopping"));
  absl::Status status = membership_.CheckVoter();
  if (!membership_.roster().learning() || !replication_.behind()) return status;
  return absl::UnavailableError(absl::StrCat(status.message(), ": ", logs_.kept_bytes() / kMiB, " MiB done, ",
                                             LagBytes(config_.self) / kMiB, " MiB to go"));
}

absl::Status BroadcastCore::CheckConnected() const {
  absl::Status status = CheckServing();
  return status.ok() ? membership_.CheckConnected(now_) : status;
}

// Whether what the cluster delivers will also be delivered here.
absl::Status BroadcastCore::CheckFollowing() const {
  if (room_ != internal::ROOM_NONE || !replication_.behind()) return CheckConnected();
  return absl::UnavailableError(
      absl::StrCat("the disk of ", config_.NameOf(config_.self), " is full, and it has fallen behind"));
}

absl::Status BroadcastCore::CheckRoom() const {
  SlotSet full = membership_.hears().Where(
      [&](Slot peer) { return replication_.ConditionOf(peer).room != internal::ROOM_UNSPECIFIED; });
  if (room_ != internal::ROOM_UNSPECIFIED) {
    full.insert(config_.self);
  } else if (full.empty() || config_.quorum().IsMajority(membership_.voters() - full)) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(absl::StrCat("the disk is nearly full on ", config_.NamesOf(full),
                                                   "; free some space or trim, and writes resume by themselves"));
}

absl::Status BroadcastCore::ready() const {
  absl::Status status = CheckConnected();
  return status.ok() ? CheckRoom() : status;
}

uint64_t BroadcastCore::LagBytes(Slot member) const {
  uint64_t lag = 0;
  const auto add = [&](const Log& log, const BySlot<Copy>& copies) {
    uint64_t longest = log.synced.bytes;
    for (const Slot peer : config_.peers()) longest = std::max(longest, copies[peer].synced_bytes);
    lag += longest - (member == config_.self ? log.synced.bytes : copies[member].synced_bytes);
  };
  const Copies& copies = replication_.copies();
  for (const auto& [origin, held] : copies.all()) add(logs_[origin], held);
  for (const auto& [origin, log] : logs_.all()) {
    if (!copies.all().contains(origin)) add(log, {});
  }
  return lag;
}

BroadcastStatus BroadcastCore::status() const {
  BroadcastStatus status{.ready = ready(),
                         .origins = logs_.all().size(),
                         .publishers = publishers_.size(),
                         .subscribers = subscribers_.size()};
  status.members[config_.self] = {StateOf(membership_.StandingOf(config_.self), membership_.stalled(), room_),
                                  membership_.reaches(), LagBytes(config_.self), logs_.kept_bytes(), disk_free_bytes_};
  for (const Slot peer : config_.peers()) {
    status.members[peer].lag_bytes = LagBytes(peer);
    if (membership_.applicants().contains(peer)) status.members[peer].state = MemberStatus::State::kLearner;
    if (!membership_.hears().contains(peer)) continue;
    const Membership::Report& report = membership_.ReportOf(peer);
    const Replication::Condition& condition = replication_.ConditionOf(peer);
    status.members[peer] = {StateOf(membership_.StandingOf(peer), report.stalled, condition.room), report.reaches,
                            status.members[peer].lag_bytes, condition.kept_bytes, condition.disk_free_bytes};
  }
  for (const Slot member : config_.everyone()) status.members[member].lag_unknown = !readiness_.KnowsLagOf(member);
  status.ready.Update(readiness_.Check());
  return status;
}

}  // namespace epochcast::core
