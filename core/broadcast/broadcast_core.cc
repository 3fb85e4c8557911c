#include "core/broadcast/broadcast_core.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/broadcast/reading/cursor_lag.h"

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
      logs_(config_, store, membership_.writes()),
      clock_(config_, membership_),
      rounds_(config_, membership_, logs_, copies_),
      order_(config_, store, membership_, logs_, copies_, clock_, rounds_),
      floor_(store, logs_, order_.log()),
      retention_(config_, store, logs_, order_.decided(), clock_, floor_),
      eraser_(config_, store, membership_.writes(), logs_, order_, floor_),
      replication_(config_, store, membership_, logs_, copies_, clock_, order_),
      own_log_(config_, store, membership_, logs_, copies_, order_.log()),
      locator_(membership_.roster(), logs_, order_, floor_, rounds_),
      commands_(config_, logs_, order_, own_log_),
      publishers_(config_, membership_.roster(), logs_, order_, own_log_, rounds_),
      subscribers_(config_, store, logs_, order_, floor_, locator_, rounds_, commands_),
      table_calls_(membership_.roster(), order_, floor_, locator_, rounds_, commands_),
      operator_calls_(config_, membership_.writes(), logs_, order_, locator_, floor_, rounds_),
      next_note_(moment.now + config_.lease) {}

void BroadcastCore::OnPeerMessage(const std::string& sender, Incoming&& message, Moment moment) {
  const Slot from = membership_.Introduce(sender, message.envelope(), out_);
  Reconfigure();
  if (from) replication_.Receive(from, std::move(message), moment.now, out_);
}

void BroadcastCore::OnPeerProgress(const std::string& sender, Moment moment) {
  const Slot from = config_.SlotOf(sender);
  if (!from) return;
  membership_.KeepHearing(from, moment.now);
  order_.KeepHearing(from, moment.now);
  replication_.OnPeerProgress(from, moment.now);
}

void BroadcastCore::OnLinkDown(const std::string& peer) {
  if (const Slot slot = config_.SlotOf(peer)) order_.OnLinkDown(slot);
}

void BroadcastCore::OnOtherLane(const LaneReport& report) {
  membership_.OnOtherLane(report, out_);
  Reconfigure();
}

void BroadcastCore::Reconfigure() {
  const std::optional<Membership::Change> change = membership_.TakeChange();
  if (!change) return;
  for (const Slot slot : change->gone) replication_.Forget(slot);
  // What these accepted could be a majority now, and have been overruled by one that it does not meet.
  for (const Slot slot : change->outdated) order_.Forget(slot);
  rounds_.Restart();
  replication_.ReviewAll();
}

void BroadcastCore::OnSynced(WriteId id, Moment /*moment*/) {
  membership_.OnSynced(id);
  logs_.OnSynced(id);
  order_.OnSynced();
}

void BroadcastCore::OnRequest(CallId call, Request&& request, Moment /*moment*/) {
  std::visit([&](auto& what) { Handle(call, what); }, request);
}

void BroadcastCore::OnDiskSpace(uint64_t free_bytes, uint64_t reserve_bytes) {
  disk_free_bytes_ = free_bytes;
  disk_spare_bytes_ = free_bytes - std::min(free_bytes, reserve_bytes);
  // The margin lets batches that are already under way commit everywhere.
  room_ = free_bytes < reserve_bytes / 2 ? internal::ROOM_NONE
          : free_bytes < reserve_bytes   ? internal::ROOM_LOW
                                         : internal::ROOM_UNSPECIFIED;
}

void BroadcastCore::Stop(Moment /*moment*/) {
  stopping_ = true;
  EndAllCalls(CheckServing());
  member_calls_.EndAll(CheckServing(), out_);
}

void BroadcastCore::EndAllCalls(const absl::Status& status) {
  publishers_.EndAll(status, out_);
  subscribers_.EndAll(status, out_);
  table_calls_.EndAll(status, out_);
  operator_calls_.EndAll(status, out_);
}

// Each step feeds the next, so that one poll takes an input as far as it can go. Everything that writes comes before
// Record, and sending comes last, so that peers hear the outcome.
BroadcastEffects BroadcastCore::Poll(Moment moment) {
  membership_.OnWallClock(moment.wall_micros);
  Refresh(moment.now);
  Deliver(moment);
  member_calls_.Step(now_, out_);
  ServeClients(moment);
  Erase(moment);
  Learn();
  NoteReadiness();
  membership_.TellOtherLane(out_);
  Record();

  replication_.SetCondition({listening(), room_, disk_free_bytes_, logs_.kept_bytes(), logs_.settled_bytes()});
  replication_.Review(now_);
  replication_.Send(moment, out_);
  return std::exchange(out_, {});
}

void BroadcastCore::Refresh(Instant now) {
  now_ = now;
  if (membership_.Refresh(now, out_)) replication_.ReviewAll();
  readiness_.Step();
}

// What peers have synced decides what is committed, that what is settled, and that what can be ordered.
void BroadcastCore::Deliver(Moment moment) {
  replication_.Review(now_);
  if (logs_.Settle()) out_.WakeBy(now_);
  round_ended_ |= rounds_.Step(now_, out_);
  const bool keeps_up = replication_.pace().keeps_up() && room_ != internal::ROOM_NONE;
  order_.Step({wants_order(), keeps_up, floor_.index(), moment, keeps_up && IsLevel()}, out_);
  floor_.Review(out_.write);
  if (const std::optional<Configuration> members = order_.TakeDecidedMembers()) {
    membership_.Adopt(*members, out_);
    Reconfigure();
    Refresh(now_);
    out_.WakeBy(now_);
  }
}

// Once a newcomer votes, acknowledgements may wait for it. Under a load that leaves it no slack, keeping up must do.
bool BroadcastCore::IsLevel() {
  if (!config_.members.newcomers().contains(config_.self) || !membership_.roster().cluster()) {
    newcomer_round_.reset();
    keeping_up_since_ = kNever;
    return false;
  }
  if (!newcomer_round_) newcomer_round_ = rounds_.Start();
  if (!order_.Covers(*newcomer_round_)) return false;
  keeping_up_since_ = std::min(keeping_up_since_, now_);
  return replication_.pace().level_with() >= now_ - config_.heartbeat() / 2 ||
         now_ >= keeping_up_since_ + 4 * config_.lease;
}

void BroadcastCore::ServeClients(Moment moment) {
  const absl::Status following = CheckFollowing();
  if (replication_.installing_snapshot()) return following.ok() ? void() : EndAllCalls(following);

  const bool settled = std::exchange(settled_bytes_seen_, logs_.settled_bytes()) != logs_.settled_bytes();
  const bool delivered = std::exchange(delivered_bytes_seen_, logs_.delivered_bytes()) != logs_.delivered_bytes();
  const bool ordered = std::exchange(ordered_seen_, order_.decided().end()) != order_.decided().end();
  const bool news = std::exchange(round_ended_, false) || ordered;

  if (established()) {
    subscribers_.Serve({.for_all = news, .delivered = delivered}, following, now_, out_);
    table_calls_.Step(news || delivered, moment, out_);
  } else if (!following.ok()) {
    subscribers_.EndAll(following, out_);
  }
  if (!following.ok()) table_calls_.EndAll(following, out_);
  operator_calls_.Step(following, now_, out_);
  ServePublishers(news || settled || delivered, moment);
  if (rounds_.wants_step() || (wants_order() && !order_.wanted())) out_.WakeBy(now_);
}

void BroadcastCore::ServePublishers(bool news, Moment moment) {
  own_log_.Claim(/*waiting=*/publishers_.size() != 0 || !commands_.empty(), now_, out_);
  replication_.SetOwnOrigin(own_log_.origin());
  own_log_.Review();
  const bool has_work = publishers_.size() != 0 || !commands_.empty();
  if (const absl::Status status = has_work ? CheckPublishing() : absl::OkStatus(); status.ok()) {
    commands_.Admit(moment, out_.write);
    publishers_.Admit(news, moment, out_);
    publishers_.Acknowledge(out_);
  } else {
    publishers_.EndAll(status, out_);
  }
  own_log_.SealIfDiskIdle(moment, out_.write);
}

// Until a majority has joined, the cluster's id can be lost with one disk, and so no cursor may name it.
bool BroadcastCore::established() {
  const bool restored = membership_.roster().founding().backup_id() != 0;
  const bool has_committed =
      restored ? order_.decided().end().index >= order_.lowest_index() : !logs_.delivered().empty();
  established_ = established_ || has_committed || !membership_.quorate().empty();
  return established_;
}

void BroadcastCore::Erase(Moment moment) {
  retention_.Step(moment, out_);
  // What is kept for a peer may take half of the spare disk.
  const uint64_t held_bytes = floor_.prefix().bytes - order_.decided().base().bytes;
  const bool may_hold = room_ == internal::ROOM_UNSPECIFIED && held_bytes <= disk_spare_bytes_;
  eraser_.Step(may_hold ? replication_.copiers().KeepAfter(now_) : std::nullopt, now_, out_);
}

// A learner votes once it has all that the others held after the last of them shut out its old store, and has caught up
// with what came since.
void BroadcastCore::Learn() {
  if (!membership_.recovering()) return;
  if (!membership_.LearnerHasCensus(now_)) {
    order_.StopLearning();
    return learning_target_.reset();
  }
  const SlotSet census = config_.peers() - membership_.left_out();
  if (!learning_target_) {
    learning_target_.emplace();
    for (const Slot peer : census) learning_target_->Advance(copies_.SyncedBeyond(peer, {}));
    census_at_ = now_;
  }
  order_.Study(census);
  const auto holds = [&](Position end) { return logs_[end.origin].synced.seq >= end.seq; };
  const Pace& pace = replication_.pace();
  if (!std::ranges::all_of(*learning_target_, holds) || !pace.keeps_up() || pace.level_with() < census_at_) return;
  if (order_.Learn(census, membership_.on_trust(), out_)) {
    membership_.roster().BecomeVoter(out_);
  }
}

// With nobody waiting for them, deliveries and decisions share the next batch's sync.
void BroadcastCore::Record() {
  const bool due = now_ >= records_due_;
  order_.Record(/*decisions_wanted=*/due || !operator_calls_.empty(), out_.write);
  logs_.Record(/*deliveries_wanted=*/due || waits_for_deliveries() || order_.awaits_delivery(), out_.write);
  membership_.roster().FinishWrite(now_, out_);
  order_.Record(/*decisions_wanted=*/false, out_.write);
  if (due || !out_.write.empty()) records_due_ = now_ + config_.heartbeat();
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

bool BroadcastCore::waits_for_deliveries() const {
  return subscribers_.any_causal() || rounds_.running() || publishers_.waiting_for_deliveries();
}

bool BroadcastCore::listening() const {
  // An origin without a majority of its own learns from its peers' deliveries what is committed.
  return waits_for_deliveries() || order_.listening() ||
         (publishers_.size() != 0 && !membership_.quorate().contains(config_.self));
}

bool BroadcastCore::wants_order() const {
  return subscribers_.any_waits_for_order() || publishers_.waiting_for_order() || !table_calls_.empty() ||
         !operator_calls_.empty() || !member_calls_.empty();
}

void BroadcastCore::Handle(CallId call, Publish& publish) {
  if (absl::Status status = publish.first ? CheckPublishing() : absl::OkStatus(); !status.ok()) {
    return out_.Indicate(call, Ended{std::move(status)});
  }
  publishers_.OnPublish(call, std::move(publish), CheckRoom(), out_);
}

void BroadcastCore::Handle(CallId call, Subscribe& subscribe) {
  Open(call, [&] { return subscribers_.Open(call, subscribe); });
}

void BroadcastCore::Handle(CallId call, NextPage /*next*/) {
  subscribers_.OnNextPage(call);
  table_calls_.OnNextPage(call);
}

void BroadcastCore::Handle(CallId call, Trim& trim) {
  Open(call, [&] { return operator_calls_.Open(call, trim, membership_.roster().founding()); });
}

void BroadcastCore::Handle(CallId call, CatchUp catch_up) {
  Open(call, [&] { return operator_calls_.Open(call, catch_up); });
}

void BroadcastCore::Handle(CallId call, ChangeTable& change) {
  Open(call, [&] { return table_calls_.Open(call, change); });
}

void BroadcastCore::Handle(CallId call, ListFences /*list*/) {
  Open(call, [&] { return table_calls_.Open(call, RowKind::kFence); });
}

void BroadcastCore::Handle(CallId call, ListCursors /*list*/) {
  Open(call, [&] { return table_calls_.Open(call, RowKind::kCursor); });
}

void BroadcastCore::Handle(CallId call, ChangeMember& change) {
  absl::Status status = stopping_ ? CheckServing() : member_calls_.Open(call, std::move(change));
  if (!status.ok()) out_.Indicate(call, Ended{std::move(status)});
}

void BroadcastCore::Handle(CallId call, Close /*close*/) {
  member_calls_.Close(call);
  publishers_.Close(call);
  subscribers_.Close(call);
  table_calls_.Close(call);
  operator_calls_.Close(call);
}

void BroadcastCore::Open(CallId call, absl::FunctionRef<absl::Status()> open) {
  absl::Status status = CheckServing();
  if (status.ok()) status = open();
  if (!status.ok()) out_.Indicate(call, Ended{std::move(status)});
}

absl::Status BroadcastCore::CheckServing() const {
  if (stopping_) return absl::UnavailableError(absl::StrCat(config_.name(), " is stopping"));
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
  return absl::UnavailableError(absl::StrCat("the disk of ", config_.name(), " is full, and it has fallen behind"));
}

// A node that is eras behind could take a retry for a new message, and what it has stored may turn out stale.
absl::Status BroadcastCore::CheckPublishing() const {
  if (!MayTurnStale(order_.prefix().era.number(), order_.horizon()) && !order_.Doubts(own_log_.origin())) {
    return CheckConnected();
  }
  return absl::UnavailableError(absl::StrCat(config_.name(), " has been away for hours, and is catching up"));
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
  absl::Status status = CheckPublishing();
  return status.ok() ? CheckRoom() : status;
}

uint64_t BroadcastCore::LagBytes(Slot member) const {
  uint64_t lag = 0;
  const auto add = [&](const Log& log, const BySlot<Copy>& copies) {
    uint64_t longest = log.synced.bytes;
    for (const Slot peer : config_.peers()) longest = std::max(longest, copies[peer].synced_bytes);
    lag += longest - (member == config_.self ? log.synced.bytes : copies[member].synced_bytes);
  };
  for (const auto& [origin, held] : copies_.all()) add(logs_[origin], held);
  for (const auto& [origin, log] : logs_.all()) {
    if (!copies_.all().contains(origin)) add(log, {});
  }
  return lag;
}

std::vector<CursorInfo> BroadcastCore::NamedCursors(int64_t wall_micros) const {
  std::vector<CursorInfo> cursors;
  order_.log().table().ForEach<internal::CursorRow>(RowKind::kCursor, [&](std::string name, const auto& row) {
    cursors.push_back(Describe(std::move(name), row, order_.decided(), floor_, wall_micros));
  });
  return cursors;
}

BroadcastStatus BroadcastCore::status() const {
  BroadcastStatus status{
      .ready = ready(),
      .configuration = membership_.members().removed() ? config_.members : membership_.members().AsDialled(),
      .self = config_.self,
      .origins = logs_.all().size(),
      .publishers = publishers_.size(),
      .subscribers = subscribers_.size(),
      .order = {order_.trusted(), order_.ts(), order_.prefix().last_message.index,
                logs_.settled_bytes() - std::min(logs_.settled_bytes(), order_.prefix().bytes),
                order_.log().table().count(RowKind::kFence), order_.log().table().count(RowKind::kCursor)}};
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
