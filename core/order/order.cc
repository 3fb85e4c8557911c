#include "core/order/order.h"

#include <algorithm>
#include <utility>

namespace epochcast::core {

Order::Order(const Config& config, const KeyValueReader& store, Membership& membership, Logs& logs,
             const Copies& copies, const ClusterClock& clock, CatchUpRounds& rounds)
    : config_(config),
      membership_(membership),
      logs_(logs),
      clock_(clock),
      epoch_(store, keys::Kind::kPromise),
      log_(config, store, membership.writes()),
      detector_(config, membership, reports_),
      consensus_(config, membership, logs, reports_, epoch_, log_),
      feeds_(config, membership, log_, reports_),
      sequencer_(config, logs, log_, rounds, Eras(config, membership, clock, reports_, log_, rounds),
                 LossFinder(config, membership, logs, copies),
                 MemberSteps(config, membership, reports_, members_report_, log_, rounds)) {
  if (!logs.delivered().Covers(prefix().frontier)) store.Damaged("the order is ahead of the logs");
  logs.SetLosses(prefix().losses);
}

void Order::Receive(Slot from, internal::OrderReport& report, Instant now) {
  google::protobuf::RepeatedPtrField<internal::OrderEntry> entries;
  entries.Swap(report.mutable_entries());
  reports_[from].Swap(&report);
  detector_.OnHeard(from, now);
  epoch_.OnEntry(from, reports_[from].epoch());
  RaiseLineage(EpochTs(reports_[from].lineage()));
  if (EpochTs(reports_[from].lineage()) == log_.lineage()) heard_era_ = std::max(heard_era_, reports_[from].horizon());
  consensus_.Receive(from, entries);
}

// The answers of a store that is shut out must count no more, since its successor may not have copied them.
void Order::Forget(Slot peer) {
  reports_[peer].Clear();
  epoch_.Forget(peer);
  consensus_.Forget(peer);
  feeds_.Forget(peer);
}

void Order::Step(const Situation& situation, NodeEffects& out) {
  const Instant now = situation.moment.now;
  floor_ = situation.floor;
  const Slot trusted = detector_.Step(epoch_, situation.keeps_up, now, out);
  const EpochTs start_ts = std::max(
      {EpochTs(membership_.roster().founding().start_ts()), log_.lineage(), config_.members[config_.self].order_start});
  const bool epoch_changed = epoch_.Step({config_.self, trusted, membership_.current(), start_ts,
                                          membership_.writes().next(), membership_.writes().synced()},
                                         out.write);
  consensus_.Step(trusted, now, out);
  ReviewMembersReport(situation.is_level);

  const SlotSet wanting = membership_.current().Where([&](Slot peer) { return reports_[peer].wanted(); });
  const auto copies_this_log = [&](Slot peer) { return Slot(reports_[peer].source()) == config_.self; };
  const bool follows = trusted && consensus_.pull().source() == trusted;
  wanted_ = situation.wanted || (follows && !wanting.Where(copies_this_log).empty());
  wanted_anywhere_ = wanted_ || !wanting.empty();

  if (!consensus_.leads() || log_.ts() <= start_ts) {
    sequencer_.Rest();
  } else if (const std::optional<ClusterClock::Reading> time = clock_.Read(situation.moment)) {
    EntryPtr entry = sequencer_.Next({wanted_anywhere_, lowest_index(), floor_, situation.moment, time->latest}, out);
    if (entry) consensus_.Propose(std::move(entry));
  }
  Announce(epoch_changed);
}

bool Order::Request(const internal::MembersReport::Request& request) {
  if (request.SerializeAsString() == members_report_.request().SerializeAsString()) return false;
  *members_report_.mutable_request() = request;
  membership_.Owe(membership_.hears());
  return true;
}

std::optional<Configuration> Order::TakeDecidedMembers() {
  const EntryPtr entry = log_.TakeDecidedMembers();
  // The entries of a backup name the members of the cluster that it was taken from.
  if (!entry || EndOf(*entry).index <= restored_through()) return std::nullopt;
  return Configuration::FromRecord(entry->members());
}

void Order::ReviewMembersReport(bool is_level) {
  const LaneReport& control = membership_.other_lane();
  const bool ready = config_.members.newcomers().contains(config_.self) && is_level && control.handed_over != 0 &&
                     membership_.quorate().contains(config_.self) && !membership_.stalled();
  if (members_report_.handed_over() == control.handed_over && members_report_.ready_store_ids().empty() != ready)
    return;
  members_report_.set_handed_over(control.handed_over);
  members_report_.clear_ready_store_ids();
  if (ready) {
    members_report_.add_ready_store_ids(control.store_id);
    members_report_.add_ready_store_ids(membership_.roster().store_id());
  }
  membership_.Owe(membership_.hears());
}

Index Order::restored_through() const {
  const internal::Founding& founding = membership_.roster().founding();
  return Index(founding.backup_id() != 0 ? founding.start_ts() : 0);
}

Index Order::lowest_index() const { return std::max(restored_through(), Index(log_.lineage().value())); }

// Those who wait for a change hear at once. For the rest it rides on the next message.
void Order::Announce(bool epoch_changed) {
  const SlotSet hears = membership_.hears();
  const std::tuple standing(detector_.fitness(), detector_.sighted_ts(), log_.lineage(), log_.ts());
  const bool begins_to_want = !std::exchange(told_wanted_, wanted_) && wanted_;
  if (std::exchange(told_standing_, standing) != standing || epoch_changed || begins_to_want) membership_.Owe(hears);

  const SlotSet wanting = hears.Where([&](Slot peer) { return reports_[peer].wanted(); });
  const SlotSet source = hears.Where([&](Slot peer) { return peer == consensus_.pull().source(); });
  if (std::exchange(told_accepted_, log_.synced()) != log_.synced()) {
    membership_.Owe(wanted_anywhere_ ? wanting | source : SlotSet());
  }
  if (std::exchange(told_decided_, decided().end()) != decided().end()) {
    // A follower that reaches a majority counts the acceptances itself.
    membership_.Owe(wanting.Where([&](Slot peer) {
      const internal::OrderReport& report = reports_[peer];
      const bool counts = report.fitness() != internal::FITNESS_UNSPECIFIED && EpochTs(report.log_ts()) == log_.ts();
      return Slot(report.source()) == config_.self && !(counts && consensus_.leads());
    }));
  }
  if (consensus_.pull().TakeNews()) membership_.Owe(source);
  membership_.Owe(feeds_.Step());
}

void Order::Report(Slot to, uint64_t serial, internal::OrderReport& report) {
  consensus_.Report(report);
  feeds_.Fill(to, serial, report);
  report.set_fitness(detector_.fitness());
  report.set_sighted_ts(detector_.sighted_ts().value());
  report.set_wanted(wanted_);
  report.set_horizon(horizon());
  report.set_floor(floor_.value());
  report.set_key_memory_micros(config_.key_memory.count());
  if (config_.members.subject() || members_report_.request().version() != 0)
    *report.mutable_members() = members_report_;
}

bool Order::Learn(SlotSet census, bool on_trust, NodeEffects& out) {
  if (!consensus_.Learn(census, out.write)) return false;
  // Otherwise a member that was left out could return, and win with its old log.
  if (on_trust) {
    const uint64_t known = std::max({log_.end().index.value(), epoch_.last_ts().value(), log_.lineage().value()});
    RaiseLineage(membership_.TimestampFloor(EpochTs(known), out));
  }
  return true;
}

// The eras of a past that is lost may never come.
void Order::RaiseLineage(EpochTs lineage) {
  if (lineage <= log_.lineage()) return;
  log_.RaiseLineage(lineage);
  heard_era_ = 0;
}

uint64_t Order::horizon() const {
  const bool in_lineage = std::max(log_.ts().value(), decided().end().index.value()) >= log_.lineage().value();
  return std::max(heard_era_, in_lineage ? prefix().era.number() : 0);
}

void Order::Install(Prefix base, const AgreedTable::Rows& rows) {
  log_.Install(std::move(base), rows);
  logs_.SetLosses(prefix().losses);
  consensus_.pull().Restart();
}

bool Order::Covers(const CatchUpRounds::Round& round) const {
  return round.reached() && prefix().frontier.Covers(*round.reached()) && decided().end().index >= lowest_index();
}

bool Order::Doubts(OriginId origin) const {
  if (!MayTurnStale(0, horizon())) return false;
  const Log& log = logs_[origin];
  const Seq ordered = std::max(prefix().frontier[origin], log.base.seq);
  return ordered < log.tip.seq && MayTurnStale(logs_.batches().Peek({origin, ordered + 1})->header().era(), horizon());
}

}  // namespace epochcast::core
