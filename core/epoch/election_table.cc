#include "core/epoch/election_table.h"

#include <algorithm>

#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

Contest::Contest(std::string election_name)
    : name(std::move(election_name)), election(keys::Of(keys::Kind::kElection, name)) {}

ElectionTable::ElectionTable(const Config& config, const KeyValueReader& store, Instant now)
    : config_(config),
      own_bid_{.lease = config.lease},
      sync_(config.budgets.remembered_removals),
      forgotten_ts_(LoadNumber(store, keys::Kind::kForgottenTs)) {
  Publish(Open(""));
  LoadEach<internal::ElectionRecord>(store, keys::Kind::kElection, [&](std::string_view key, const auto& record) {
    Contest& contest = Open(std::string(key.substr(1)));
    contest.election.Recover(record, now);
    contest.live_at = now;
    Publish(contest);
  });
}

bool ElectionTable::Receive(Rank from, const internal::Heartbeat& heartbeat, bool echo_valid) {
  using Span = TableSync<std::string>::Span;
  const Span span = sync_.Receive(from, heartbeat.span(), echo_valid);
  if (span == Span::kGap) return false;
  peers_forgotten_ts_ = std::max(peers_forgotten_ts_, EpochTs(heartbeat.forgotten_ts()));
  if (span == Span::kUnchanged) return true;

  if (span == Span::kWhole) ClearStances(from);
  for (const internal::ElectionEntry& entry : heartbeat.elections()) {
    Contest& contest = Open(entry.name());
    contest.election.SetStance(from, Stance::FromEntry(entry, config_.everyone()));
    Queue(contest);
  }
  for (const std::string& name : heartbeat.removed_elections()) {
    if (const auto found = contests_.find(name); found != contests_.end()) {
      found->second.election.SetStance(from, std::nullopt);
      Queue(found->second);
    }
  }
  return true;
}

void ElectionTable::Send(Rank to, bool heard, internal::Heartbeat& heartbeat) const {
  heartbeat.set_forgotten_ts(forgotten_ts_.value());
  sync_.Send(to, heard, *heartbeat.mutable_span(), [&](const std::string& name) {
    if (const Contest* contest = Find(name); contest != nullptr && contest->published) {
      internal::ElectionEntry& entry = *heartbeat.add_elections();
      entry.set_name(name);
      contest->published->ToEntry(entry);
    } else if (heartbeat.span().since() != 0) {
      heartbeat.add_removed_elections(name);
    }
  });
}

void ElectionTable::Forget(Rank peer, const Surroundings& around, EpochEffects& out) {
  // First with its stances, so that leases get the benefit of its last echo.
  StepDue(/*all=*/true, around, out);
  sync_.Forget(peer);
  ClearStances(peer);
  StepDue(/*all=*/true, around, out);
}

void ElectionTable::ClearStances(Rank peer) {
  for (auto& [name, contest] : contests_) contest.election.SetStance(peer, std::nullopt);
  next_sweep_ = kLongAgo;
}

void ElectionTable::CopyFromPeers(const Surroundings& around, EpochTs floor, EpochEffects& out) {
  forgotten_ts_ = std::max({forgotten_ts_, peers_forgotten_ts_, floor});
  PutNumber(keys::Kind::kForgottenTs, forgotten_ts_.value(), out.write);
  for (auto& [name, contest] : contests_) {
    contest.election.StartAbove(name.empty() ? floor : forgotten_ts_);
    contest.election.CopyFromPeers(around, out.write);
    Publish(contest);
  }
  next_sweep_ = kLongAgo;
}

Contest& ElectionTable::Open(const std::string& name) { return contests_.try_emplace(name, name).first->second; }

const Contest* ElectionTable::Find(const std::string& name) const {
  const auto found = contests_.find(name);
  return found == contests_.end() ? nullptr : &found->second;
}

void ElectionTable::Step(Contest& contest, const Surroundings& around, EpochEffects& out) {
  Election& election = contest.election;
  const bool own = contest.name.empty();
  if (!contest.published) election.StartAbove(forgotten_ts_);
  const Bid* bid = !own ? contest.candidates.Choose(around.now, out) : stopping_ ? nullptr : &own_bid_;
  if (!own && around.old_leases_may_run) bid = nullptr;
  election.Step(around, bid, own ? Forgotten() : Forgotten{forgotten_ts_, peers_forgotten_ts_}, out.write);

  if (election.writing()) writing_.push_back(contest.name);
  if (const std::optional<Lease> lease = election.lease(); lease && !own) contest.candidates.PromptChosen(*lease, out);
  if (const std::optional<Sighting>& shown = election.shown(); !shown) {
    if (contest.watchers.shown()) contest.watchers.Show(std::nullopt, out);
  } else if (shown->ts != contest.watchers.shown_ts()) {
    contest.watchers.Show(Epoch{shown->ts, shown->leader, shown->holder ? *shown->holder : ""}, out);
  }

  const bool live = !own && (election.busy() || !contest.candidates.empty() || !contest.watchers.calls().empty());
  live_ = live_ + live - std::exchange(contest.live, live);
  if (live || own) contest.live_at = around.now;
  // A name lingers so that peers see its release, and until no sighting of its past can pass as recent, even second
  // hand.
  if (around.now < contest.live_at + 2 * config_.lease) {
    Publish(contest);
  } else if (contest.published) {
    Fold(contest, out.write);
  }
  next_sweep_ = std::min({next_sweep_, election.deadline(), contest.candidates.deadline()});
}

void ElectionTable::StepDue(bool all, const Surroundings& around, EpochEffects& out) {
  for (Contest* contest : std::exchange(queue_, {})) {
    contest->queued = false;
    Step(*contest, around, out);
  }
  // Renewals need no step. A sweep picks them up in time, so a heartbeat's cost does not grow with quiet elections.
  if (all || around.now >= next_sweep_) {
    next_sweep_ = around.now + config_.heartbeat();
    writing_.clear();
    for (auto entry = contests_.begin(); entry != contests_.end();) {
      Contest& contest = entry->second;
      Step(contest, around, out);
      const bool vacant = !contest.published && !contest.election.HasStances(config_.peers());
      entry = vacant ? contests_.erase(entry) : std::next(entry);
    }
  }
  out.WakeBy(next_sweep_);
}

void ElectionTable::OnSynced() {
  for (const std::string& name : std::exchange(writing_, {})) Queue(Open(name));
}

void ElectionTable::Stop(EpochEffects& out) {
  stopping_ = true;
  for (auto& [name, contest] : contests_) contest.candidates.Stop(out);
  next_sweep_ = kLongAgo;
}

bool ElectionTable::offering() const {
  return std::ranges::any_of(contests_, [](const auto& entry) { return entry.second.election.offering(); });
}

void ElectionTable::Queue(Contest& contest) {
  if (!std::exchange(contest.queued, true)) queue_.push_back(&contest);
}

void ElectionTable::Publish(Contest& contest) {
  if (contest.published == contest.election.stance()) return;
  contest.published = contest.election.stance();
  sync_.Changed(contest.name);
  changed_ = true;
}

void ElectionTable::Fold(Contest& contest, Write& out) {
  Reached(RarePath::kElectionFolded);
  if (const EpochTs last_ts = contest.election.Fold(out); last_ts > forgotten_ts_) {
    forgotten_ts_ = last_ts;
    PutNumber(keys::Kind::kForgottenTs, last_ts.value(), out);
  }
  contest.published.reset();
  sync_.Removed(contest.name);
}

}  // namespace epochcast::core
