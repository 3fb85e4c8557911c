#include "tests/process/harness/election.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/checkers/checkers.h"

namespace epochcast {

void PrintTo(const Epoch& epoch, std::ostream* out) {
  *out << "epoch " << epoch.ts << " under '" << epoch.leader << "' for '" << epoch.holder << "'";
}

}  // namespace epochcast

namespace epochcast::process {

Candidate::Candidate(const Cluster& cluster, const std::string& election, const std::string& value,
                     const Nodes& through)
    : value_(value), command_(LinksTo(through)), process_(cluster.PathOf(value + ".log")) {
  const Path ledger = cluster.PathOf(value + ".ledger");
  ledger_ = MapShared<Ledger>(ledger.c_str());
  command_.insert(command_.begin(), {CANDIDATE_BINARY, ledger, election, value});
}

Candidate::~Candidate() { EXPECT_FALSE(process_.died()) << value_ << " died by itself"; }

void Candidate::Start() {
  if (process_.died()) Abandon(value_ + " died by itself");
  process_.Start(command_);
}

const Ledger::Term* Candidate::TermOf(uint64_t token) const {
  for (uint32_t i = 0; i < ledger_->term_count; ++i) {
    if (ledger_->terms[i].token == token) return &ledger_->terms[i];
  }
  return nullptr;
}

Election::Election(Cluster& cluster, ElectionOptions options) : cluster_(cluster), options_(std::move(options)) {
  for (Node* node : cluster.nodes()) {
    recorders_.try_emplace(node, *node, EpochRecorder::Options{options_.name, options_.eventual});
    if (!named()) continue;
    const Nodes through = options_.roaming ? Rotated(cluster.nodes(), candidates_.size()) : Nodes{node};
    Candidate& candidate = candidates_.emplace_back(cluster, options_.name, ValueAt(*node), through);
    options_.prepare(candidate.process());
    candidate.Start();
  }
  // Until then SIGTERM would kill one rather than make it resign.
  for (const Candidate& candidate : candidates_) {
    Await(candidate.value() + " campaigns", [&] { return candidate.ledger().campaigns.load(); });
  }
}

Election::~Election() { EXPECT_EQ(checkers::Check(History()), absl::OkStatus()); }

Candidate& Election::CandidateOf(const Epoch& epoch) {
  const auto found = std::ranges::find(candidates_, epoch.holder, &Candidate::value);
  if (found == candidates_.end()) Abandon("nobody campaigns as '" + epoch.holder + "'");
  return *found;
}

Child& Election::HolderOf(const Epoch& epoch) {
  return named() ? CandidateOf(epoch).process() : cluster_[epoch.leader].process();
}

Child& Election::CandidateAt(const Node& node) { return HolderOf({.leader = node.name(), .holder = ValueAt(node)}); }

Epoch Election::AwaitHolder(const Nodes& witnesses, Where where) { return AwaitSuccessor({}, witnesses, where); }

Epoch Election::AwaitSuccessor(const Epoch& deposed, const Nodes& witnesses, Where where) {
  const Nodes nodes = witnesses.empty() ? cluster_.members() : witnesses;
  Epoch epoch;
  const auto shows_it = [&](const Node* node) {
    Epoch shown = ShownOn(*node);
    // A move draws no event, so streams differ in the leader that they began with.
    if (options_.roaming && shown.has_leader()) shown.leader = epoch.leader;
    return shown == epoch;
  };
  const auto agreed = [&] {
    epoch = ShownOn(*nodes.front());
    return epoch.has_leader() && epoch != deposed && std::ranges::all_of(nodes, shows_it) && HolderKnowsOf(epoch);
  };
  Await(absl::StrCat("election '", options_.name, "' has a holder after ", deposed.ts), agreed, where);
  if (epoch.ts <= deposed.ts) Abandon(absl::StrCat("token ", epoch.ts, " follows ", deposed.ts), where);
  return epoch;
}

bool Election::HolderKnowsOf(const Epoch& epoch) {
  if (named()) return CandidateOf(epoch).TermOf(epoch.ts) != nullptr;
  const auto is_it = [&](const checkers::Tenure& tenure) { return tenure.ts == epoch.ts; };
  return options_.eventual || std::ranges::any_of(recorders_.at(&cluster_[epoch.leader]).tenures(), is_it);
}

void Election::ExpectHolderKnowsOfLoss(const Epoch& deposed, Where where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "called from here");
  Node& node = cluster_[deposed.leader];
  if (named()) {
    // Had it found its lease valid once more, its tenure would overlap the successor's.
    const Ledger::Term* term = CandidateOf(deposed).TermOf(deposed.ts);
    Await("the holder is told of its loss", [&] { return term->told_of_loss.load(); }, where);
    EXPECT_EQ(checkers::Check(History()), absl::OkStatus());
  } else {
    EXPECT_NE(node.NewClient(1s).GetEpoch().value_or(Epoch()), deposed);
    Await("the leader's watcher is told of the loss", [&] { return ShownOn(node) != deposed; }, where);
  }
}

void Election::ExpectUnbroken(const Epoch& epoch, Where where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "called from here");
  std::this_thread::sleep_for(cluster_.lease() * 5 / 4);
  EXPECT_EQ(ShownOn(cluster_[epoch.leader]), epoch);
  for (const checkers::WatchLog& watch : History().watches) {
    for (const checkers::Shown& shown : watch.shown) EXPECT_LE(shown.ts, epoch.ts) << "on " << watch.node;
    if (watch.node != epoch.leader) continue;
    const auto began = std::ranges::find(watch.shown, epoch.ts, &checkers::Shown::ts);
    EXPECT_LE(watch.shown.end() - began, 1) << "the leader's node showed a break in the epoch";
  }
  if (named()) {
    EXPECT_FALSE(CandidateOf(epoch).TermOf(epoch.ts)->told_of_loss);
  }
}

checkers::EpochHistory Election::History() const {
  checkers::EpochHistory history;
  for (const auto& [node, recorder] : recorders_) {
    std::ranges::move(recorder.logs(), std::back_inserter(history.watches));
    std::ranges::move(recorder.tenures(), std::back_inserter(history.tenures));
  }
  for (const Candidate& candidate : candidates_) {
    for (uint32_t i = 0; i < candidate.ledger().term_count; ++i) {
      const Ledger::Term& term = candidate.ledger().terms[i];
      history.tenures.push_back({options_.name, candidate.value(), term.token, term.from, term.until});
    }
  }
  return history;
}

}  // namespace epochcast::process
