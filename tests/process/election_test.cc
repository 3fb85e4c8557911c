// Leased elections under faults. Each story runs for the cluster's own election and for a named one.

#include "tests/process/harness/election.h"

#include <algorithm>
#include <thread>

#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "tests/process/harness/workload.h"

namespace epochcast::process {
namespace {

using testing::ElementsAre;

// For stories in which a lease must survive: no delay on a loaded machine comes near it.
constexpr Duration kSturdyLease = 2s;
// It outlasts a test's patience, so whatever happens under it did not wait for it to run out.
constexpr Duration kEndlessLease = 60s;

class Elections : public testing::TestWithParam<std::string> {
 protected:
  static ElectionOptions Kind() { return {.name = GetParam()}; }
};

INSTANTIATE_TEST_SUITE_P(, Elections, testing::Values("", "jobs"),
                         [](const auto& kind) { return kind.param.empty() ? "Own" : "Named"; });

TEST_P(Elections, AFrozenHolderWakesKnowingThatItHasLost) {
  Cluster cluster;
  Election election(cluster, Kind());
  const Epoch first = election.AwaitHolder();
  Node& node = cluster[first.leader];

  election.HolderOf(first).Freeze();
  election.AwaitSuccessor(first, cluster.Without(node));

  cluster.Isolate(node);
  node.client_link().Cut();
  election.HolderOf(first).Thaw();
  election.ExpectHolderKnowsOfLoss(first);
}

void ExpectALiveCandidateToSucceed(const ElectionOptions& kind, void (Child::*hurt)()) {
  Cluster cluster({.nodes = 5, .lease = kSturdyLease});
  Election election(cluster, kind);
  const Epoch first = election.AwaitHolder();
  election.ExpectUnbroken(first);
  const Nodes waiting = cluster.Without(cluster[first.leader]);
  // The highest ranks would be preferred. In the cluster's own election they are voters too, and a majority must
  // remain.
  const Nodes live(waiting.begin(), waiting.end() - (election.named() ? 2 : 1));
  for (size_t i = live.size(); i < waiting.size(); ++i) (election.CandidateAt(*waiting[i]).*hurt)();

  election.HolderOf(first).Stop();

  const auto is_live = [&](const Node* node) { return election.ShownOn(*live[0]).leader == node->name(); };
  Await("a live candidate is elected", [&] { return std::ranges::any_of(live, is_live); });
  election.AwaitSuccessor(first, live);
}

TEST_P(Elections, AFrozenCandidateIsPassedOver) { ExpectALiveCandidateToSucceed(Kind(), &Child::Freeze); }

TEST_P(Elections, ADeadCandidateIsPassedOver) { ExpectALiveCandidateToSucceed(Kind(), &Child::Kill); }

TEST_P(Elections, AHolderWhoseNodeIsCutOffKnowsBeforeItsSuccessorIsElected) {
  Cluster cluster;
  Election election(cluster, Kind());
  const Epoch first = election.AwaitHolder();

  cluster.Isolate(cluster[first.leader]);

  election.AwaitSuccessor(first, cluster.Without(cluster[first.leader]));
  election.ExpectHolderKnowsOfLoss(first);
  cluster.Heal();
  election.AwaitSuccessor(first);
}

TEST_P(Elections, TokensRiseAcrossTheDeathOfEveryNode) {
  Cluster cluster;
  Election election(cluster, Kind());
  Epoch epoch = election.AwaitHolder();

  for (int round = 0; round < 2; ++round) {
    for (Node* node : cluster.nodes()) node->LosePower();
    // A holder would keep its token through a quick restart.
    if (election.named()) election.ExpectHolderKnowsOfLoss(epoch);
    cluster.StartAll();
    epoch = election.AwaitSuccessor(epoch);
  }
}

TEST_P(Elections, TheEpochStaysWhileAHigherRankReturnsAndFollowersRestart) {
  Cluster cluster({.lease = kSturdyLease});
  cluster["n3"].process().Stop();
  Election election(cluster, Kind());
  const Nodes lower_ranks = cluster.Without(cluster["n3"]);
  Await("a lower rank leads", [&] { return election.AwaitHolder(lower_ranks).leader != "n3"; });
  const Epoch epoch = election.AwaitHolder(lower_ranks);

  cluster.StartAll();
  election.ExpectUnbroken(epoch);

  for (Node* follower : cluster.Without(cluster[epoch.leader])) {
    follower->Kill();
    cluster.StartAll();
  }
  election.ExpectUnbroken(epoch);
  EXPECT_EQ(election.AwaitHolder(), epoch);
}

void AwaitOutOfReach(Node& node, const Node& peer, Where where = Where::current()) {
  const auto misses_it = [&](const MemberStatus& member) {
    return member.name == node.name() && std::ranges::count(member.reaches, peer.name()) == 0;
  };
  Await(
      node.name() + " does not reach " + peer.name(),
      [&] { return std::ranges::any_of(node.Status().value_or(NodeStatus()).members, misses_it); }, where);
}

TEST_P(Elections, TheEpochStaysWhenOneLinkIsCutEitherWayOrBoth) {
  Cluster cluster({.lease = kSturdyLease});
  Election election(cluster, Kind());
  const Epoch epoch = election.AwaitHolder();
  const Node& leader = cluster[epoch.leader];
  Node& rival = *cluster.Without(leader).back();
  Workload workload(cluster);

  for (const auto& [leader_is_heard, rival_is_heard] : {std::pair{false, true}, {true, false}, {false, false}}) {
    if (!leader_is_heard) cluster.CutOneWay(leader, rival);
    if (!rival_is_heard) cluster.CutOneWay(rival, leader);
    election.ExpectUnbroken(epoch);
    AwaitOutOfReach(rival, leader);
    workload.AwaitProgress();
    EXPECT_EQ(election.AwaitHolder(), epoch);
    cluster.Heal();
    cluster.AwaitLinks();
  }
  workload.Finish();
}

TEST_P(Elections, TheHubLeadsFiveNodesThatReachOnlyIt) {
  Cluster cluster({.nodes = 5, .lease = kSturdyLease});
  Election election(cluster, Kind());
  const Epoch first = election.AwaitHolder();
  const Node& hub = *cluster.Without(cluster[first.leader]).front();
  Workload workload(cluster);

  for (const Node* a : cluster.Without(hub)) {
    for (const Node* b : cluster.Without(hub)) {
      if (a != b) cluster.Cut(*a, *b);
    }
  }

  const Epoch second = election.AwaitSuccessor(first);
  EXPECT_EQ(second.leader, hub.name());
  workload.AwaitProgress();
  election.ExpectUnbroken(second);
  cluster.Heal();
  workload.Finish();
}

TEST_P(Elections, TheEpochStaysWhileALinkFlaps) {
  Cluster cluster({.lease = kSturdyLease});
  Election election(cluster, Kind());
  const Epoch epoch = election.AwaitHolder();
  const Node& leader = cluster[epoch.leader];
  const Node& rival = *cluster.Without(leader).back();
  Workload workload(cluster);

  for (const int tenths_of_a_lease : {1, 11, 2, 1, 5}) {
    cluster.Cut(leader, rival);
    std::this_thread::sleep_for(cluster.lease() * tenths_of_a_lease / 10);
    workload.AwaitProgress();
    cluster.Heal();
    workload.AwaitProgress();
    cluster.ResetConnections(leader, rival);
  }

  election.ExpectUnbroken(epoch);
  workload.Finish();
}

TEST_P(Elections, AHolderThatGetsSigtermHandsOverWithoutWaitingOutItsLease) {
  Cluster cluster({.lease = kEndlessLease});
  Election election(cluster, Kind());
  const Epoch first = election.AwaitHolder();

  election.HolderOf(first).Stop();

  election.AwaitSuccessor(first, cluster.Without(cluster[first.leader]));
}

TEST(NamedElection, AHolderWhoseNodeGetsSigtermMovesWithoutWaitingForARenewal) {
  Cluster cluster({.lease = kEndlessLease});
  Election election(cluster, {.name = "jobs", .roaming = true});
  const Epoch first = election.AwaitHolder();
  Node& host = cluster[first.leader];

  host.process().Stop();

  Client client({cluster.Without(host).front()->endpoint()});
  Await("another node hosts the holder",
        [&] { return Must(client.GetEpoch({.election = "jobs"})).leader != first.leader; });
  EXPECT_EQ(Must(client.GetEpoch({.election = "jobs"})).ts, first.ts);
}

TEST(NamedElection, ANodeThatGetsSigtermLetsTheLeaseOfASilentHolderRunOut) {
  Cluster cluster({.lease = kSturdyLease});
  Election election(cluster, {.name = "jobs"});
  const Epoch first = election.AwaitHolder();

  cluster[first.leader].client_link().Cut();
  cluster[first.leader].process().Stop();

  election.AwaitSuccessor(first, cluster.Without(cluster[first.leader]));
  election.ExpectHolderKnowsOfLoss(first);
}

// What the holder's process takes the time to be. A node shows that only in its log, so it is given something to say.
absl::Time WallClockOfHolder(Cluster& cluster, Election& election, const Epoch& epoch) {
  if (election.named()) return absl::FromTimeT(election.CandidateOf(epoch).ledger().wall_clock_seconds);
  Node& leader = cluster[epoch.leader];
  cluster.Without(leader).front()->process().Stop();
  cluster.StartAll();
  const std::string log = leader.process().output();
  const size_t line = log.rfind('\n', log.size() - 2) + 1;
  absl::Time time;
  EXPECT_TRUE(absl::ParseTime(absl::RFC3339_full, log.substr(line, log.find(' ', line) - line), &time, nullptr));
  return time;
}

TEST_P(Elections, SteppingTheHoldersWallClockChangesNothing) {
  Cluster cluster({.lease = kSturdyLease, .prepare = [](Node& node) { node.process().ShiftWallClock("+0"); }});
  Election election(cluster, {.name = GetParam(), .prepare = [](Child& candidate) { candidate.ShiftWallClock("+0"); }});
  const Epoch epoch = election.AwaitHolder();

  for (const auto& [offset, shift] : {std::pair{"+1h", absl::Hours(1)}, {"-1h", absl::Hours(-1)}}) {
    election.HolderOf(epoch).ShiftWallClock(offset);
    election.ExpectUnbroken(epoch);
    EXPECT_LT(absl::AbsDuration(WallClockOfHolder(cluster, election, epoch) - absl::Now() - shift), absl::Minutes(5));
  }

  election.ExpectUnbroken(epoch);
  Must(cluster.ClientOf({&cluster[epoch.leader]}).Broadcast("on time"));
  for (Node* node : cluster.nodes()) EXPECT_THAT(Must(node->Read()), ElementsAre("on time"));
}

TEST_P(Elections, TheTokenStaysWhenTheMajorityIsLostForAFifthOfTheLease) {
  Cluster cluster({.lease = 2 * kSturdyLease});
  Election election(cluster, Kind());
  const Epoch epoch = election.AwaitHolder();

  cluster.Isolate(cluster[epoch.leader]);
  std::this_thread::sleep_for(cluster.lease() / 5);
  cluster.Heal();

  election.ExpectUnbroken(epoch);
}

TEST_P(Elections, AKilledHolderHasASuccessor) {
  Cluster cluster;
  Election election(cluster, Kind());
  const Epoch first = election.AwaitHolder();

  election.HolderOf(first).Kill();

  EXPECT_NE(election.AwaitSuccessor(first, cluster.Without(cluster[first.leader])).holder, first.holder);
}

TEST(NamedElection, AHolderKeepsItsTokenAgainstRivalsWhenItsNodeIsCutOff) {
  Cluster cluster({.lease = kSturdyLease});
  Election election(cluster, {.name = "jobs", .roaming = true});
  const Epoch first = election.AwaitHolder();

  cluster.Isolate(cluster[first.leader]);

  std::this_thread::sleep_for(2 * cluster.lease());
  const Epoch later = election.AwaitHolder(cluster.Without(cluster[first.leader]));
  EXPECT_EQ(later.ts, first.ts);
}

TEST(OwnElection, APublisherOnAnotherNodeDoesNotWaitForTheDeadLeadersSuccessor) {
  Cluster cluster({.lease = kEndlessLease});
  Election election(cluster, {});
  const Epoch epoch = election.AwaitHolder();
  Node& follower = *cluster.Without(cluster[epoch.leader]).front();
  Client client({follower.endpoint()}, {.timeout = absl::FromChrono(kPatience),
                                        .on_node_failure = [](auto&, auto& cause) { ADD_FAILURE() << cause; }});
  Must(client.Broadcast("before"));

  cluster[epoch.leader].Kill();

  Must(client.Broadcast("after"));
  EXPECT_THAT(Must(follower.Read()), ElementsAre("before", "after"));
  EXPECT_EQ(election.ShownOn(follower), epoch);
}

}  // namespace
}  // namespace epochcast::process
