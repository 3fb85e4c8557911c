// A holder's lease moves between nodes, and the tables that carry many leases.
#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/clients/stock_candidate.h"
#include "tests/sim/lone_fault.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"

namespace epochcast::sim {
namespace {

using core::CampaignId;

uint64_t AwaitToken(SimCluster& cluster, const Candidate& candidate) {
  cluster.RunUntil([&] { return candidate.token() != 0; });
  return candidate.token();
}

TEST(Move, AHolderKeepsItsTokenWhateverBefallsEachOfItsNodesInTurn) {
  for (const LoneFault fault : kLoneFaults) {
    SCOPED_TRACE(static_cast<int>(fault));
    SimCluster cluster;
    const Candidate& holder = cluster.Campaign("ABC", "job");
    const uint64_t token = AwaitToken(cluster, holder);
    for (const char* node : {"A", "B", "C"}) cluster.Campaign(node, "job");

    for (int turn = 1; turn <= 6; ++turn) {
      StrikeAlone(cluster.nodes(), cluster.nodes()[holder.node()], fault, 3 * kTimeout);
      cluster.RunUntilReady();
      cluster.RunFor(2 * kTimeout);
      ASSERT_EQ(holder.token(), token);
      ASSERT_EQ(holder.moves(), turn);
    }
  }
}

TEST(Move, WatchersGetNoEventButAreThenToldOfTheNewHost) {
  SimCluster cluster;
  const Candidate& holder = cluster.Campaign("AB", "job");
  const Watcher& watcher = cluster.Watch('C', {.election = "job"});
  const uint64_t token = AwaitToken(cluster, holder);
  cluster.RunFor(kTimeout);
  const size_t events = watcher.log().shown.size();

  cluster.nodes()[holder.node()].Crash();
  cluster.RunFor(4 * kTimeout);

  EXPECT_EQ(watcher.log().shown.size(), events);
  const auto shown = cluster['C'].control().core().Current({.election = "job"});
  ASSERT_TRUE(shown.value().has_value());
  EXPECT_EQ((*shown)->ts.value(), token);
  EXPECT_EQ((*shown)->leader, cluster.nodes()[holder.node()].name());
  EXPECT_EQ(*(*shown)->holder, holder.name());
}

TEST(Move, ALongTtlOutlastsARestartOfEveryNode) {
  for (const std::string nodes : {"A", "ABC"}) {
    SimCluster cluster({.nodes = static_cast<int>(nodes.size())});
    const Candidate& holder = cluster.Campaign(nodes, "job", 10s);
    const uint64_t token = AwaitToken(cluster, holder);
    cluster.Campaign(nodes, "job");

    for (int round = 0; round < 3; ++round) {
      cluster.Crash(nodes);
      cluster.RunFor(3s);
      cluster.Start(nodes);
      cluster.RunFor(12s);
      ASSERT_EQ(holder.token(), token);
    }
  }
}

TEST(Move, AResignationRightAfterAMoveHandsOverAtOnce) {
  SimCluster cluster;
  Candidate& holder = cluster.Campaign("AB", "job", 30s);
  AwaitToken(cluster, holder);
  const Candidate& rival = cluster.Campaign("C", "job");
  cluster.nodes()[holder.node()].Crash(Disk::Unsynced::kKept);
  cluster.RunFor(2 * kTimeout);

  holder.Resign();
  cluster.RunUntil([&] { return rival.token() != 0; }, 20ms);
}

TEST(Move, AHolderThatDiesAfterAMoveIsSucceededInAboutALease) {
  SimCluster cluster;
  Candidate& holder = cluster.Campaign("AB", "job");
  AwaitToken(cluster, holder);
  const Candidate& rival = cluster.Campaign("C", "job");
  cluster.nodes()[holder.node()].Crash(Disk::Unsynced::kKept);
  cluster.RunFor(50ms);

  holder.Crash();
  cluster.RunUntil([&] { return rival.token() != 0; }, kTimeout + 100ms);
}

// A campaign that the test steers request by request, under a ttl of 10 s.
class Steered {
 public:
  Steered(SimCluster& cluster, char node, core::ClaimId claim, core::Move move = {}) {
    call_ = cluster[node].control().Open(core::Join{.election = "job", .ttl = 10s, .claim = claim, .move = move},
                                         [this](core::EpochIndication& event) {
                                           if (std::holds_alternative<core::Prompt>(event))
                                             call_->Send(core::KeepAlive{});
                                           if (const auto* grant = std::get_if<core::Grant>(&event)) ts = grant->ts;
                                         });
  }
  ~Steered() { call_->Abandon(); }
  void Send(core::EpochRequest request) { call_->Send(std::move(request)); }

  core::EpochTs ts;

 private:
  std::shared_ptr<Call<core::EpochCore>> call_;
};

constexpr core::ClaimId kClaim(7);

TEST(Move, NobodyMovesOrResignsALeaseWithoutItsClaim) {
  SimCluster cluster;
  const Steered holder(cluster, 'A', kClaim);
  cluster.RunUntil([&] { return holder.ts.value() != 0; });
  const Candidate& rival = cluster.Campaign("C", "job");

  Steered thief(cluster, 'B', core::ClaimId(8), {holder.ts, 1});
  cluster.RunFor(2s);
  thief.Send(core::Resign{});
  cluster.RunFor(2s);

  EXPECT_FALSE(thief.ts);
  EXPECT_EQ(rival.token(), 0);
}

TEST(Move, AnEndedEpochIsNotOfferedAgain) {
  SimCluster cluster;
  const Steered holder(cluster, 'A', kClaim);
  cluster.RunUntil([&] { return holder.ts.value() != 0; });
  cluster.RunFor(11s);

  const Steered late(cluster, 'B', kClaim, {holder.ts, 1});
  cluster.RunFor(2s);
  EXPECT_FALSE(late.ts);
}

TEST(Move, AFailedMoveLeavesTheOldHostsGrantStanding) {
  for (const bool voter_restarts : {false, true}) {
    SimCluster cluster({.nodes = 5});
    const Steered holder(cluster, 'A', kClaim);
    cluster.RunUntil([&] { return holder.ts.value() != 0; });
    cluster.RunFor(100ms);
    cluster.Crash("A");
    if (voter_restarts) {
      cluster.Crash("CD");
      cluster.Start("CD");
    }
    const Candidate& rival = cluster.Campaign("E", "job");
    cluster.RunFor(kTimeout);

    Steered mover(cluster, 'B', kClaim, {holder.ts, 1});
    // The others acknowledge B's offer, but B never hears that, and gives up.
    cluster.nodes().network().CutOneWay(SimCluster::Members("CDE"), SimCluster::Members("B"));
    cluster.RunFor(20ms);
    mover.Send(core::Close{});
    cluster.RunFor(20ms);
    cluster.Heal();
    EXPECT_FALSE(mover.ts);
    cluster.RunFor(8s);
    EXPECT_EQ(rival.token(), 0);
    AwaitToken(cluster, rival);
  }
}

TEST(Restart, NodesInTurnLeaveNoVacancyForAClientWithoutAClaim) {
  SimCluster cluster;
  const auto& holder = cluster.Add<StockCandidate>("stock", SimCluster::Members("ABC"), "job", 30s);
  for (int turn = 0; turn < 15; ++turn) {
    cluster.RunUntil([&] { return holder.token() != 0; }, 2s);
    StrikeAlone(cluster.nodes(), cluster["ABC"[turn % 3]], LoneFault::kStop, 200ms);
    cluster.RunUntilReady();
    cluster.RunFor(200ms);
  }
}

TEST(Restart, ANodeThatSleptThroughAResignationDoesNotWaitOutItsPromise) {
  SimCluster cluster;
  Candidate& first = cluster.Campaign("A", "job", 30s);
  AwaitToken(cluster, first);
  cluster.RunFor(kTimeout);
  cluster.Crash("C");
  first.Resign();
  cluster.RunFor(6 * kTimeout);
  ASSERT_EQ(cluster['A'].control().core().status().elections, 0);

  cluster.Start("C");
  const Candidate& second = cluster.Campaign("C", "job");
  cluster.RunUntil([&] { return second.token() != 0; }, 2 * kTimeout);
}

TEST(Restart, RevivesNoPromiseThatHadEnded) {
  SimCluster cluster({.nodes = 1});
  cluster.Watch('A', {.election = "job"});
  Candidate& first = cluster.Campaign("A", "job", 30s);
  AwaitToken(cluster, first);
  first.Resign();
  cluster.RunFor(50ms);

  cluster.Crash("A");
  cluster.Start("A");
  const Candidate& second = cluster.Campaign("A", "job");
  cluster.RunUntil([&] { return second.token() != 0; }, 2 * kTimeout);
}

TEST(ManyElections, GoInBoundedPiecesOnlyToPeersThatListenAndCostNoOtherLease) {
  constexpr int kElections = 600;
  ClusterOptions options{.weather = {.longest_delay = 10ms}};
  options.config.budgets.table_bytes = 16 * core::kKiB;
  SimCluster cluster(options);
  const Candidate& bystander = cluster.Campaign("A", "job");
  const uint64_t token = AwaitToken(cluster, bystander);
  size_t largest = 0;
  size_t bytes_to_c = 0;
  cluster.nodes().control_tap = [&](Slot /*from*/, Slot to, const internal::Heartbeat& heartbeat) {
    largest = std::max(largest, heartbeat.ByteSizeLong());
    if (to == cluster['C'].slot()) bytes_to_c += heartbeat.ByteSizeLong();
  };

  core::Campaigns many{.first = true};
  for (int i = 1; i <= kElections; ++i) {
    many.joins.push_back({.election = absl::StrCat("many", i),
                          .value = std::string(core::kMaxValueBytes, 'v'),
                          .ttl = 60s,
                          .id = CampaignId(i)});
  }
  int prompted = 0;
  const auto call = cluster['A'].control().Open(many, [&](const core::EpochIndication& indication) {
    prompted += std::holds_alternative<core::Prompt>(indication) ? 1 : 0;
  });
  cluster.RunUntil([&] { return prompted == kElections; });
  cluster.Crash("C");
  cluster.RunFor(2 * kTimeout);
  bytes_to_c = 0;
  cluster.RunFor(2 * kTimeout);
  EXPECT_LT(bytes_to_c, 20 * core::kKiB);

  cluster.Start("C");
  const Watcher& watcher = cluster.Watch('C', {.election = absl::StrCat("many", kElections)});
  cluster.RunUntil([&] { return watcher.current().holder.size() == core::kMaxValueBytes; });
  EXPECT_LT(largest, 26 * core::kKiB);
  EXPECT_EQ(bystander.token(), token);
  EXPECT_EQ(bystander.moves(), 0);
  call->Abandon();
  cluster.nodes().control_tap = nullptr;
}

TEST(ManyElections, ARefusalEndsOneCampaignButAnIdInUseEndsTheStream) {
  SimCluster cluster({.nodes = 1});
  const core::Join sound{.election = "job", .id = CampaignId(1)};
  EXPECT_EQ(cluster.Refusal('A', core::Campaigns{.first = true, .joins = {sound, {.id = CampaignId(2)}}}),
            absl::OkStatus());
  EXPECT_THAT(cluster.Refusal('A', core::Campaigns{.first = true, .joins = {sound, sound}}),
              StatusIs(absl::StatusCode::kInvalidArgument, "in use"));
}

}  // namespace
}  // namespace epochcast::sim
