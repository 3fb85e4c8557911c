#include "core/order/consensus.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/coverage.h"

namespace epochcast::core {

void Consensus::Receive(Slot from, google::protobuf::RepeatedPtrField<internal::OrderEntry>& entries) {
  if (from != pull_.source()) return;
  const auto added = static_cast<ptrdiff_t>(pull_.Receive(entries));
  // Only what is committed is ever proposed.
  std::for_each(pull_.entries().end() - added, pull_.entries().end(), [&](const EntryPtr& entry) {
    for (const internal::Step& step : entry->steps()) logs_.Commit(EndOf(step).origin, EndOf(step).seq);
  });
}

void Consensus::Forget(Slot peer) {
  if (peer == pull_.source()) pull_.Restart();
}

void Consensus::Step(Slot trusted, Instant now, NodeEffects& out) {
  const Slot holder = Read();
  ChooseSource(lesson_ ? lesson_->holder : holder ? holder : trusted, now);
  YieldToConflict(out);
  Decide(now, out);
  if (holder && Adopt(holder, epoch_.offered_ts(), EndOf(reports_[holder]).index)) {
    adopted_ = log_.end().index;
    out.Note(Notice::Level::kInfo, absl::StrCat("leading the order in epoch ", log_.ts().value()));
  } else if (trusted && trusted == pull_.source()) {
    Follow(trusted);
  }
}

bool Consensus::Votes(Slot member) const {
  const auto standing =
      member == config_.self ? membership_.roster().standing() : membership_.ReportOf(member).standing;
  return standing == internal::STANDING_VOTER;
}

// A member that was left out may return with decisions that the others never heard of.
bool Consensus::SharesLineage(Slot peer) const {
  return std::max(reports_[peer].log_ts(), reports_[peer].decided().index()) >= log_.lineage().value();
}

// Whose log, of these and this node's, was accepted under the highest timestamp, and is the longest among those.
Slot Consensus::BestLog(SlotSet peers) const {
  Slot holder = config_.self;
  std::pair best(log_.ts(), log_.end().index);
  for (const Slot peer : peers) {
    const std::pair its(EpochTs(reports_[peer].log_ts()), EndOf(reports_[peer]).index);
    if (its <= best) continue;
    best = its;
    holder = peer;
  }
  return holder;
}

// For a new leader to which a majority has made its promise: the holder of the log to adopt. Otherwise 0.
Slot Consensus::Read() const {
  const EpochTs ts = epoch_.offered_ts();
  if (!ts || leads()) return {};
  const SlotSet promised =
      membership_.reaches().Where([&](Slot peer) { return Votes(peer) && PromiseOf(reports_[peer]) == ts; });
  return config_.quorum().IsMajority(promised | SlotSet::Of(config_.self)) ? BestLog(promised) : Slot();
}

void Consensus::ChooseSource(Slot preferred, Instant now) {
  const Index decided = log_.decided().end().index;
  const SlotSet usable = (membership_.reaches() & membership_.current()).Where([&](Slot peer) {
    return peer == preferred || SharesLineage(peer);
  });
  const SlotSet suppliers = usable.Where([&](Slot peer) { return Index(reports_[peer].base()) <= decided; });
  const SlotSet ahead = suppliers.Where(
      [&](Slot peer) { return DecidedBy(reports_[peer]).index > decided && !log_.TailHas(DecidedBy(reports_[peer])); });
  past_their_base_ = ahead.empty() ? usable - suppliers : SlotSet();
  unsupplied_since_ = past_their_base_.empty() ? kNever : std::min(unsupplied_since_, now);

  // A leader that has yet to adopt a log may be behind.
  const bool has_all = suppliers.contains(preferred) &&
                       (ahead.empty() || ahead.contains(preferred) || EndOf(reports_[preferred]).index > decided ||
                        reports_[preferred].log_ts() == epoch_.last_ts().value());
  if (has_all) return pull_.Aim(preferred);
  if (ahead.contains(pull_.source())) return;
  if (!ahead.empty()) {
    Reached(RarePath::kDecisionsRelayed);
    pull_.Aim(ahead.highest());
  } else if (!suppliers.contains(pull_.source()) || leads()) {
    pull_.Aim({});
  }
}

Slot Consensus::SnapshotSource(Instant now) const {
  if (unsupplied_since_ > now - config_.lease) return {};
  // The lowest base loses the least. A stalled peer may be unable to pass its own on.
  Slot best;
  for (const Slot peer : past_their_base_) {
    if (!membership_.ReportOf(peer).stalled && (!best || reports_[peer].base() < reports_[best].base())) best = peer;
  }
  return best;
}

// Decided logs differ only after a majority of the disks was lost. The cluster has then gone on without this one.
void Consensus::YieldToConflict(NodeEffects& out) {
  if (!pull_.conflicts()) return;
  const internal::OrderReport& source = reports_[pull_.source()];
  const Index decided = log_.decided().end().index;
  const bool left_behind = decided.value() < log_.lineage().value() && EpochTs(source.log_ts()) > log_.lineage();
  if (DecidedBy(source).index >= decided ? SharesLineage(pull_.source()) : left_behind) {
    Reached(RarePath::kOrderAbandoned);
    out.Note(Notice::Level::kWarning,
             absl::StrCat("the cluster has gone on without some of the order through index ", decided.value(),
                          " that this node had. It copies the order from ", config_.NameOf(pull_.source()),
                          ", and cursors in the part that is lost get DATA_LOSS"));
    log_.Clear();
    pull_.Restart();
  } else if (DecidedBy(source).index >= decided || reports_[pull_.source()].log_ts() < log_.ts().value()) {
    pull_.Aim({});
  }
}

// Accepts the log of `holder`, at least through `through`, under `ts`. Returns whether it has.
bool Consensus::Adopt(Slot holder, EpochTs ts, Index through) {
  if (holder == config_.self) {
    log_.Accept(ts, log_.tail());
  } else if (through <= log_.decided().end().index) {
    log_.Accept(ts, {});
  } else {
    if (holder != pull_.source() || !AcceptPulled(ts, through)) return false;
    Reached(RarePath::kLogAdopted);
  }
  return true;
}

void Consensus::Follow(Slot leader) {
  const internal::OrderReport& report = reports_[leader];
  const EpochTs ts = epoch_.last_ts();
  if (EpochTs(report.log_ts()) != ts || LeaderOf(ts) != leader || ts <= log_.lineage()) return;
  // A half-copied log under the new timestamp would win the next adoption.
  AcceptPulled(ts, log_.ts() == ts ? log_.end().index + 1 : Index(report.adopted()));
}

// An entry is stored only with or after its batches, so that none outlives its payloads.
bool Consensus::AcceptPulled(EpochTs ts, Index at_least) {
  if (!pull_.confirmed()) return false;
  const OrderLog::Tail& pulled = pull_.entries();
  const auto longest = pulled.begin() + static_cast<ptrdiff_t>(std::min(pulled.size(), kLongestTail));
  const auto end =
      std::find_if_not(pulled.begin(), longest, [&](const EntryPtr& entry) { return Holds(logs_.settled(), *entry); });
  if ((end == pulled.begin() ? log_.decided().end() : EndOf(**std::prev(end))).index < at_least) return false;
  log_.Accept(ts, {pulled.begin(), end});
  return true;
}

void Consensus::Propose(EntryPtr entry) {
  OrderLog::Tail tail = log_.tail();
  tail.push_back(std::move(entry));
  log_.Accept(log_.ts(), std::move(tail));
}

void Consensus::CountAcceptances() {
  if (log_.tail().empty()) return;
  const auto accepted_by = [&](Slot member) {
    if (member == config_.self) return std::pair(EpochTs(epoch_.entry().last_ts()), log_.synced());
    const internal::OrderReport& report = reports_[member];
    return std::pair(PromiseOf(report),
                     OrderLog::Accepted{EpochTs(report.accepted_ts()), OrderMark::FromRecord(report.accepted())});
  };
  const Index decided = config_.quorum().Reached(config_.everyone(), Index(), [&](Slot member) {
    // A learner copies an old log after it has made a later promise, and that is no acceptance.
    const auto [promise, accepted] = accepted_by(member);
    const bool counts = Votes(member) && accepted.ts == log_.ts() && promise == accepted.ts;
    return counts && log_.TailHas(accepted.end) ? accepted.end.index : Index();
  });
  for (const EntryPtr& entry : log_.tail()) {
    const OrderMark end = EndOf(*entry);
    const auto has_decided = [&](Slot peer) { return DecidedBy(reports_[peer]) == end && SharesLineage(peer); };
    const bool known = end.index == decided || !config_.peers().Where(has_decided).empty();
    if (known && (end.index > decided_in_tail_.index || !log_.TailHas(decided_in_tail_))) decided_in_tail_ = end;
  }
}

EntryPtr Consensus::NextDecided() const {
  if (log_.TailHas(decided_in_tail_)) return log_.tail().front();
  if (pull_.entries().empty()) return nullptr;
  const EntryPtr& next = pull_.entries().front();
  return EndOf(*next).index <= DecidedBy(reports_[pull_.source()]).index ? next : nullptr;
}

void Consensus::Decide(Instant now, NodeEffects& out) {
  CountAcceptances();
  awaits_delivery_ = false;
  for (size_t steps = 0; const EntryPtr next = NextDecided(); ++steps) {
    // Readers then find all that is decided delivered too, with its runs in the store.
    if (!Holds(logs_.delivered(), *next)) {
      awaits_delivery_ = Holds(logs_.settled(), *next);
      return;
    }
    if (steps == config_.budgets.steps_per_turn) return out.WakeBy(now);
    log_.Decide(next, out);
    pull_.DropDecided();
    if (next->losses().empty()) continue;
    logs_.SetLosses(log_.decided().prefix().losses);
    out.WakeBy(now);
  }
}

void Consensus::Study(SlotSet census) {
  if (!lesson_ || !(census & membership_.reaches()).contains(lesson_->holder)) lesson_ = {BestLog(census)};
  // The holder goes on extending its log, and the learner must not have to chase that.
  const internal::OrderReport& report = reports_[lesson_->holder];
  const std::pair version(report.log_ts(), report.rewrites());
  if (std::exchange(lesson_->version, version) != version) lesson_->through = EndOf(report).index;
}

bool Consensus::Learn(SlotSet census, Write& out) {
  const Slot holder = lesson_->holder;
  if (!Adopt(holder, holder == config_.self ? log_.ts() : EpochTs(reports_[holder].log_ts()), lesson_->through)) {
    return false;
  }
  epoch_.CopyFrom(census, log_.ts(), membership_.writes().next(), out);
  lesson_.reset();
  return true;
}

void Consensus::Report(internal::OrderReport& report) const {
  *report.mutable_epoch() = epoch_.entry();
  report.set_lineage(log_.lineage().value());
  report.set_log_ts(log_.ts().value());
  report.set_base(log_.decided().base().end.index.value());
  log_.decided().end().ToRecord(*report.mutable_decided());
  log_.end().ToRecord(*report.mutable_end());
  report.set_rewrites(log_.rewrites());
  report.set_adopted((leads() ? adopted_ : log_.end().index).value());
  report.set_accepted_ts(log_.synced().ts.value());
  log_.synced().end.ToRecord(*report.mutable_accepted());
  pull_.Report(report);
}

}  // namespace epochcast::core
