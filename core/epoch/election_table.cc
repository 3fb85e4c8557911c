#include "core/epoch/election_table.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/coverage.h"
#include "core/limits.h"
#include "core/storage/records.h"

namespace epochcast::core {
namespace {

// A table with more names than this is swept less often than once per heartbeat.
constexpr size_t kManyNames = 1000;

}  // namespace

HostedElection::HostedElection(std::string election_name)
    : name(std::move(election_name)), election(keys::Of(keys::Kind::kElection, name)) {}

ElectionTable::ElectionTable(const Config& config, const KeyValueReader& store, Instant now)
    : config_(config),
      own_bid_{.lease = config.lease},
      feed_(config.budgets),
      forgotten_ts_(LoadNumber(store, keys::Kind::kForgottenTs)) {
  Publish(Open(""));
  LoadEach<internal::ElectionRecord>(store, keys::Kind::kElection, [&](std::string_view key, const auto& record) {
    HostedElection& hosted = Open(std::string(key.substr(1)));
    hosted.election.Recover(record, now);
    hosted.live_at = now;
    Publish(hosted);
  });
}

TableFeed::Arrival ElectionTable::Receive(Slot from, const internal::Heartbeat& heartbeat) {
  const TableFeed::Arrival arrival = feed_.Receive(from, heartbeat);
  if (!arrival.usable) return arrival;
  peers_forgotten_ts_ = std::max(peers_forgotten_ts_, EpochTs(heartbeat.forgotten_ts()));
  if (arrival.afresh) DoubtStances(from);
  if (arrival.news) {
    for (const std::string& name : heartbeat.piece().removed()) {
      if (const auto found = elections_.find(name); found != elections_.end()) DropStance(from, found->second);
    }
    for (const internal::ElectionEntry& entry : heartbeat.piece().elections()) Apply(from, entry);
  }
  if (resending_.contains(from) && !heartbeat.piece().more()) {
    resending_.erase(from);
    for (auto& [name, hosted] : elections_) {
      if (hosted.doubted.contains(from)) DropStance(from, hosted);
    }
  }
  return arrival;
}

// The peer sends its table afresh, in pieces. Dropping its stances now would hide its holders from watchers until their
// pieces come. But its echoes no longer vouch for what they acknowledge.
void ElectionTable::DoubtStances(Slot peer) {
  resending_.insert(peer);
  for (auto& [name, hosted] : elections_) {
    hosted.doubted.insert(peer);
    hosted.election.ForgetAcknowledgement(peer);
  }
}

void ElectionTable::DropStance(Slot peer, HostedElection& hosted) {
  hosted.doubted.erase(peer);
  hosted.election.SetStance(peer, std::nullopt);
  Queue(hosted);
}

void ElectionTable::Apply(Slot from, const internal::ElectionEntry& entry) {
  HostedElection& hosted = Open(entry.name());
  hosted.doubted.erase(from);
  Stance stance = Stance::FromEntry(entry, config_.everyone());
  if (entry.same_holders()) {
    const Stance& before = hosted.election.StanceOf(from);
    if (stance.offer) stance.offer->holder = before.offered();
    if (stance.sighting) stance.sighting->holder = before.sighted();
  }
  hosted.election.SetStance(from, std::move(stance));
  Queue(hosted);
}

bool ElectionTable::Send(Slot to, bool listens, uint64_t serial_echo, internal::Heartbeat& heartbeat) {
  heartbeat.set_forgotten_ts(forgotten_ts_.value());
  feed_.AddEcho(to, heartbeat);
  return listens && feed_.AddPiece(to, serial_echo, heartbeat);
}

void ElectionTable::Forget(Slot peer, const ClusterView& view, EpochEffects& out) {
  // First with its stances, so that leases get the benefit of its last echo.
  StepDue(/*all=*/true, view, out);
  feed_.Forget(peer);
  for (auto& [name, hosted] : elections_) hosted.election.SetStance(peer, std::nullopt);
  StepDue(/*all=*/true, view, out);
}

void ElectionTable::CopyFromPeers(const ClusterView& view, EpochTs floor, EpochEffects& out) {
  forgotten_ts_ = std::max({forgotten_ts_, peers_forgotten_ts_, floor});
  PutNumber(keys::Kind::kForgottenTs, forgotten_ts_.value(), out.write);
  for (auto& [name, hosted] : elections_) {
    hosted.election.StartAbove(name.empty() ? floor : forgotten_ts_);
    hosted.election.CopyFromPeers(view, out.write);
    Publish(hosted);
  }
  next_sweep_ = kLongAgo;
}

Duration ElectionTable::RaiseToPeersTimestamps(SlotSet peers, Write& out) {
  if (peers_forgotten_ts_ > forgotten_ts_) {
    forgotten_ts_ = peers_forgotten_ts_;
    PutNumber(keys::Kind::kForgottenTs, forgotten_ts_.value(), out);
  }
  Duration longest{};
  for (auto& [name, hosted] : elections_) {
    longest = std::max(longest, hosted.election.RaiseToPeers(peers, name.empty() ? EpochTs() : peers_forgotten_ts_));
  }
  next_sweep_ = kLongAgo;
  return longest;
}

bool ElectionTable::HasRecordedPeersTimestamps() const {
  return std::ranges::none_of(elections_, [](const auto& entry) { return entry.second.election.raising(); });
}

void ElectionTable::Vacate(SlotSet slots, const ClusterView& view) {
  for (const Slot slot : slots) feed_.Forget(slot);
  for (auto& [name, hosted] : elections_) hosted.election.Vacate(slots, view);
}

HostedElection& ElectionTable::Open(const std::string& name) {
  return elections_.try_emplace(name, name).first->second;
}

const HostedElection* ElectionTable::Find(const std::string& name) const {
  const auto found = elections_.find(name);
  return found == elections_.end() ? nullptr : &found->second;
}

ElectionPage ElectionTable::List(const std::string& after, SlotSet heard) const {
  constexpr size_t kEntryBytes = 32;
  ElectionPage page;
  size_t bytes = 0;
  for (auto next = elections_.upper_bound(after); next != elections_.end(); ++next) {
    const HostedElection& hosted = next->second;
    if (!hosted.live) continue;
    page.more = bytes >= config_.budgets.table_bytes;
    if (page.more) break;

    const Election& election = hosted.election;
    ElectionPage::Entry entry{hosted.name, hosted.watchers.shown(), {}, election.stance().clients};
    for (const Slot peer : heard) entry.candidates += election.StanceOf(peer).clients;
    if (const std::optional<Sighting>& shown = election.shown()) {
      entry.ttl = (shown->leader == config_.self ? election.stance() : election.StanceOf(shown->leader)).lease;
    }
    bytes += kEntryBytes + entry.name.size() + (entry.epoch && entry.epoch->holder ? entry.epoch->holder->size() : 0);
    page.elections.push_back(std::move(entry));
  }
  return page;
}

absl::Status ElectionTable::CheckRoomFor(const std::string& name) const {
  if (live_ < kMaxElections || name.empty()) return absl::OkStatus();
  if (const HostedElection* hosted = Find(name); hosted != nullptr && hosted->live) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(config_.name(), " has reached its limit of ", kMaxElections, " live elections"));
}

void ElectionTable::Step(HostedElection& hosted, const ClusterView& view, EpochEffects& out) {
  Election& election = hosted.election;
  const bool own = hosted.name.empty();
  if (!hosted.row.stance()) election.StartAbove(forgotten_ts_);
  election.LearnWhatIsOver(view);
  const Bid* bid = !own ? hosted.candidates.Choose(election, view, out) : stopping_ ? nullptr : &own_bid_;
  if (!own && view.old_leases_may_run) bid = nullptr;
  election.Step(view, bid, own ? Forgotten() : Forgotten{forgotten_ts_, peers_forgotten_ts_}, out.write);

  if (election.writing()) writing_.push_back(hosted.name);
  if (const std::optional<Lease> lease = election.lease(); lease && !own) hosted.candidates.OnLeaseHeld(*lease, out);
  ShowEpoch(hosted, view.now, out);
  election.CountClients(hosted.candidates.size());

  const bool live = !own && (election.busy() || !hosted.candidates.empty() || !hosted.watchers.calls().empty());
  if (live || hosted.live || own) hosted.live_at = view.now;
  live_ = live_ + live - std::exchange(hosted.live, live);
  // A name lingers so that peers see its release, and until no sighting of its past can pass as recent, even second
  // hand.
  if (view.now < hosted.live_at + 2 * config_.lease) {
    Publish(hosted);
  } else if (hosted.row.stance()) {
    Fold(hosted, out.write);
  }
  next_sweep_ = std::min({next_sweep_, election.deadline(), hosted.candidates.deadline()});
}

void ElectionTable::ShowEpoch(HostedElection& hosted, Instant now, EpochEffects& out) {
  if (const std::optional<Sighting>& shown = hosted.election.shown(); !shown) {
    if (hosted.watchers.shown()) hosted.watchers.Show(std::nullopt, out);
  } else if (shown->ts != hosted.watchers.shown_ts()) {
    hosted.watchers.Show(Epoch{shown->ts, config_.NameOf(shown->leader), shown->holder}, out);
    if (!hosted.name.empty() && std::exchange(hosted.logged_ts, shown->ts) != shown->ts) {
      holder_log_.Note(hosted.name, *hosted.watchers.shown(), now, out);
    }
  } else {
    hosted.watchers.SetLeader(config_.NameOf(shown->leader));
  }
}

void ElectionTable::StepDue(bool all, const ClusterView& view, EpochEffects& out) {
  for (HostedElection* hosted : std::exchange(queue_, {})) {
    hosted->queued = false;
    Step(*hosted, view, out);
  }
  // Renewals need no step. A sweep picks them up in time, so a heartbeat's cost does not grow with quiet elections.
  if (all || view.now >= next_sweep_) {
    next_sweep_ = view.now + (elections_.size() > kManyNames ? config_.lease / 4 : config_.heartbeat());
    writing_.clear();
    holder_log_.Flush(view.now, out);
    for (auto entry = elections_.begin(); entry != elections_.end();) {
      HostedElection& hosted = entry->second;
      Step(hosted, view, out);
      const bool vacant = !hosted.row.stance() && !hosted.election.HasStances(config_.peers());
      entry = vacant ? elections_.erase(entry) : std::next(entry);
    }
  }
  out.WakeBy(next_sweep_);
}

void ElectionTable::OnSynced() {
  for (const std::string& name : std::exchange(writing_, {})) Queue(Open(name));
}

void ElectionTable::SetStopping(bool stopping, EpochEffects& out) {
  if (std::exchange(stopping_, stopping) == stopping) return;
  for (auto& [name, hosted] : elections_) stopping ? hosted.candidates.Stop(out) : hosted.candidates.Resume();
  next_sweep_ = kLongAgo;
}

bool ElectionTable::offering() const {
  return std::ranges::any_of(elections_, [](const auto& entry) { return entry.second.election.offering(); });
}

void ElectionTable::Queue(HostedElection& hosted) {
  if (!std::exchange(hosted.queued, true)) queue_.push_back(&hosted);
}

void ElectionTable::Publish(HostedElection& hosted) {
  if (hosted.row.stance() == hosted.election.stance()) return;
  feed_.Set(hosted.row, hosted.election.stance());
  changed_ = true;
}

void ElectionTable::Fold(HostedElection& hosted, Write& out) {
  Reached(RarePath::kElectionFolded);
  if (const EpochTs last_ts = hosted.election.Fold(out); last_ts > forgotten_ts_) {
    forgotten_ts_ = last_ts;
    PutNumber(keys::Kind::kForgottenTs, last_ts.value(), out);
  }
  feed_.Set(hosted.row, std::nullopt);
}

}  // namespace epochcast::core
