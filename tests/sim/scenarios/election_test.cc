// Leased elections.
#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/clients/stock_candidate.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"

namespace epochcast::sim {
namespace {

using absl::StatusCode;
using ::testing::SizeIs;

// Bit by bit, `graph` says which directed links are cut. Returns the nodes that still reach a majority both ways.
SlotSet CutLinks(Cluster& nodes, uint64_t graph) {
  for (const Node& from : nodes) {
    for (const Slot to : from.config().peers()) {
      if ((graph & 1) != 0) nodes.network().CutOneWay(from.only(), SlotSet::Of(to));
      graph >>= 1;
    }
  }
  return nodes.everyone().Where([&](Slot node) {
    const auto reaches = [&](Slot peer) {
      return !nodes.network().IsCut(node, peer) && !nodes.network().IsCut(peer, node);
    };
    return nodes.config().quorum().IsMajority(nodes.everyone().Where(reaches));
  });
}

// In the cluster's own election, and in one with a candidate on each of `standing`.
void ExpectOneSteadyHolder(int size, uint64_t graph, SlotSet standing, uint64_t seed) {
  SCOPED_TRACE(absl::StrCat("graph ", graph, ", candidates ", standing.bits(), ", seed ", seed));
  SimCluster cluster({.nodes = size}, seed);
  std::vector<Candidate*> candidates;
  for (const Slot slot : standing) candidates.push_back(&cluster.Campaign(cluster.nodes()[slot].name(), "job"));
  cluster.RunFor(cluster.world().random().Spread(1ms, 400ms));
  const SlotSet able = CutLinks(cluster.nodes(), graph);

  const auto tokens = [&] {
    std::pair<std::vector<uint64_t>, std::vector<uint64_t>> own_and_named;
    for (const Node& node : cluster.nodes()) {
      const core::EpochStatus status = node.control().core().status();
      if (status.lease_left > 0s && status.epoch) own_and_named.first.push_back(status.epoch->ts.value());
    }
    for (const Candidate* candidate : candidates) {
      if (candidate->token() != 0) own_and_named.second.push_back(candidate->token());
    }
    return own_and_named;
  };
  cluster.RunFor(6 * kTimeout);
  const auto settled = tokens();
  cluster.RunFor(4 * kTimeout);

  EXPECT_THAT(settled.first, SizeIs(able.empty() ? 0 : 1));
  EXPECT_THAT(settled.second, SizeIs((able & standing).empty() ? 0 : 1));
  EXPECT_EQ(tokens(), settled);
}

TEST(Election, HasOneSteadyHolderOnEveryGraphOfThree) {
  for (uint64_t graph = 0; graph < 1 << 6 && !HasFailure(); ++graph) {
    for (uint32_t standing = 1; standing < 1 << 3; ++standing) {
      ExpectOneSteadyHolder(3, graph, SlotSet::FromBits(standing), /*seed=*/graph * 8 + standing);
    }
  }
}

TEST(Election, HasOneSteadyHolderOnASampleOfGraphsOfFive) {
  for (uint64_t seed = 1; seed <= 1000 && !HasFailure(); ++seed) {
    Random random(seed);
    const double share_cut = random.OneOf({0.2, 0.35, 0.5});
    uint64_t graph = 0;
    for (int link = 0; link < 5 * 4; ++link) graph = graph << 1 | (random.Chance(share_cut) ? 1 : 0);
    ExpectOneSteadyHolder(5, graph, SlotSet::FromBits(1 + random.Below(31)), seed);
  }
}

TEST(Election, AResignationHandsOverWithoutWaitingForAHeartbeat) {
  SimCluster cluster;
  Candidate& first = cluster.Campaign("A", "job");
  cluster.RunUntil([&] { return first.token() != 0; });
  Candidate& second = cluster.Campaign("B", "job");
  cluster.RunFor(4 * kTimeout);
  EXPECT_EQ(second.token(), 0);

  first.Resign();
  cluster.RunUntil([&] { return second.token() != 0; }, 20ms);
}

TEST(Election, ALeaderThatIsAskedToStopHandsOverAtOnce) {
  SimCluster cluster;
  const Watcher& watcher = cluster.Watch('A');
  cluster.RunUntil([&] { return watcher.current().ts != 0; });
  const std::string leader = watcher.current().leader;
  ASSERT_NE(leader, "A");
  // With no claim, it cannot move.
  const auto& first = cluster.Add<StockCandidate>("stock", SimCluster::Members(leader), "job");
  cluster.RunUntil([&] { return first.token() != 0; });
  Candidate& second = cluster.Campaign("A", "job");
  cluster.RunFor(kTimeout);

  cluster[leader[0]].StopGracefully();
  cluster.RunUntil([&] { return watcher.current().ts != 0 && watcher.current().leader != leader; }, 20ms);
  cluster.RunUntil([&] { return second.token() != 0 && !cluster[leader[0]].running(); }, 20ms);
}

TEST(Election, ASuccessorFollowsADeadHolderInAboutALease) {
  SimCluster cluster;
  Candidate& first = cluster.Campaign("A", "job");
  cluster.RunUntil([&] { return first.token() != 0; });
  Candidate& second = cluster.Campaign("B", "job");
  cluster.RunFor(4 * kTimeout);

  cluster.Crash("A");
  cluster.RunUntil([&] { return second.token() != 0; }, kTimeout + 100ms);
}

TEST(Election, TheTokenStaysWhileOthersRestartAndThroughABriefLossOfTheMajority) {
  SimCluster cluster;
  Candidate& holder = cluster.Campaign("A", "job");
  cluster.RunUntil([&] { return holder.token() != 0; });
  const uint64_t token = holder.token();
  cluster.Campaign("BC", "job");

  for (const char* follower : {"B", "C"}) {
    cluster.Crash(follower);
    cluster.RunFor(3 * kTimeout);
    cluster.Start(follower);
    cluster.RunFor(3 * kTimeout);
  }
  cluster.Cut("A", "BC");
  cluster.RunFor(kTimeout / 5);
  cluster.Heal();
  cluster.RunFor(3 * kTimeout);

  EXPECT_EQ(holder.token(), token);
}

TEST(Election, AnOfferThatMissedAWholeEpochJumpsAboveIt) {
  SimCluster cluster;
  cluster.RunFor(kTimeout);
  cluster.Cut("A", "BC");
  Candidate& late = cluster.Campaign("A", "job");
  Candidate& brief = cluster.Campaign("C", "job");
  cluster.RunUntil([&] { return brief.token() != 0; });
  const uint64_t token = brief.token();
  brief.Resign();
  cluster.RunFor(20ms);

  // The others hear A's offer before A hears of theirs.
  cluster.Heal();
  cluster.nodes().network().CutOneWay(SimCluster::Members("BC"), SimCluster::Members("A"));
  cluster.RunFor(kTimeout / 5);
  cluster.Heal();
  cluster.RunUntil([&] { return late.token() != 0; });

  EXPECT_GT(late.token(), token);
}

TEST(Election, NobodyIsElectedBeforeAMajorityHasSyncedItsPromises) {
  for (const char slow : {'A', 'B'}) {
    SimCluster cluster;
    cluster.Crash("C");
    cluster.RunFor(4 * kTimeout);
    cluster[slow].disk().Stall(kTimeout / 2);
    const Candidate& candidate = cluster.Campaign("A", "job");

    EXPECT_FALSE(cluster.world().RunUntil([&] { return candidate.token() != 0; }, kTimeout / 2));
    cluster.RunUntil([&] { return candidate.token() != 0; });
  }
}

// Uses each name once: joins, waits for the grant, and resigns.
void UseNames(SimCluster& cluster, int first, int count) {
  int finished = 0;
  std::vector<std::shared_ptr<Call<core::EpochCore>>> calls(count);
  for (int i = 0; i < count; ++i) {
    const auto on_indication = [&, i](const core::EpochIndication& indication) {
      if (std::holds_alternative<core::Prompt>(indication)) calls[i]->Send(core::KeepAlive{});
      if (std::holds_alternative<core::Grant>(indication)) calls[i]->Send(core::Resign{});
      if (const auto* ended = std::get_if<core::Ended>(&indication)) finished += ended->status.ok() ? 1 : 0;
    };
    calls[i] =
        cluster["ABC"[i % 3]].control().Open(core::Join{.election = absl::StrCat("name", first + i)}, on_indication);
  }
  cluster.RunUntil([&] { return finished == count; });
}

TEST(Election, NamesUsedOnceLeaveNothingBehind) {
  const char* asked = std::getenv("EPOCHCAST_NAMES");
  const int names = asked != nullptr ? std::stoi(asked) : 10'000;
  constexpr int kAtOnce = 1000;
  SimCluster cluster;
  UseNames(cluster, 0, 3);
  cluster.RunFor(6 * kTimeout);
  const size_t records = cluster['A'].disk().synced().size();

  for (int first = 0; first < names && cluster.world().failure().empty(); first += kAtOnce) {
    UseNames(cluster, first, kAtOnce);
    cluster.RunFor(kTimeout);
    ASSERT_LE(cluster['A'].disk().synced().size(), records + 4 * kAtOnce);
  }
  cluster.RunFor(6 * kTimeout);

  for (const Node& node : cluster.nodes()) {
    EXPECT_EQ(node.disk().synced().size(), records);
    EXPECT_EQ(node.control().core().status().names, 1);
  }
}

TEST(Election, AForgottenNameStartsAboveItsLastTokenAfterEveryNodeRestarts) {
  SimCluster cluster;
  Candidate& first = cluster.Campaign("C", "job");
  cluster.RunUntil([&] { return first.token() != 0; });
  const uint64_t token = first.token();
  first.Resign();
  cluster.RunFor(6 * kTimeout);
  EXPECT_EQ(cluster['A'].control().core().status().names, 1);

  cluster.Crash("ABC");
  cluster.Start("AB");
  Candidate& second = cluster.Campaign("A", "job");
  cluster.RunUntil([&] { return second.token() != 0; });

  EXPECT_GT(second.token(), token);
}

// A connection that stalls delivers old heartbeats when it recovers.
TEST(Election, ALateHeartbeatDoesNotBringBackAnEpochOfAForgottenName) {
  for (const char recipient : {'D', 'E'}) {
    SCOPED_TRACE(recipient == 'E' ? "first hand" : "second hand");
    SimCluster cluster({.nodes = 5});
    cluster.Cut("A", "DE");
    cluster.Cut("D", "BC");
    internal::Heartbeat late;
    cluster.nodes().control_tap = [&](Slot from, Slot to, const internal::Heartbeat& heartbeat) {
      if (from == cluster['A'].slot() && to == cluster[recipient].slot()) late = heartbeat;
    };
    Watcher& watcher = cluster.Watch('E', {.election = "job"});
    for (const char* node : {"A", "B"}) {
      Candidate& candidate = cluster.Campaign(node, "job");
      cluster.RunUntil([&] { return candidate.token() != 0; });
      cluster.RunFor(kTimeout / 2);
      cluster.nodes().control_tap = nullptr;
      candidate.Resign();
    }
    watcher.LookAway(8 * kTimeout);
    cluster.RunFor(9 * kTimeout);
    const size_t shown = watcher.log().shown.size();

    cluster[recipient].control().Input([&](auto& driver) { driver.OnPeerMessage("A", std::move(late)); });
    cluster.RunFor(kTimeout);

    EXPECT_EQ(watcher.log().shown.size(), shown);
  }
}

TEST(Election, ANodeShowsAHolderWhoseTokenIsBelowWhatItHasForgotten) {
  SimCluster cluster;
  cluster.Crash("C");
  Candidate& holder = cluster.Campaign("A", "old");
  cluster.RunUntil([&] { return holder.token() != 0; });
  for (int i = 0; i < 2; ++i) {
    UseNames(cluster, i, 1);
    cluster.RunFor(6 * kTimeout);
  }
  cluster['C'].ReplaceStore();
  cluster.Start("C");

  const Watcher& watcher = cluster.Watch('C', {.election = "old"});
  cluster.RunUntil([&] { return watcher.current().ts == holder.token(); }, kTimeout);
}

TEST(Election, LimitsGiveErrorsThatNameThem) {
  SimCluster cluster({.nodes = 1});
  const auto invalid = [](const char* words) { return StatusIs(StatusCode::kInvalidArgument, words); };
  const std::string longest(core::kMaxNameBytes, 'x');

  EXPECT_THAT(cluster.Refusal('A', core::Join{}), invalid("1 to 255"));
  EXPECT_THAT(cluster.Refusal('A', core::Join{.election = longest + "x"}), invalid("255"));
  EXPECT_THAT(cluster.Refusal('A', core::Watch{.election = longest + "x"}), invalid("255"));
  EXPECT_THAT(cluster.Refusal('A', core::Join{"job", std::string(core::kMaxValueBytes + 1, 'x')}), invalid("4 KiB"));
  EXPECT_THAT(cluster.Refusal('A', core::Join{.election = "job", .ttl = 499ms}), invalid("500ms"));
  EXPECT_THAT(cluster.Refusal('A', core::Join{.election = "job", .ttl = 61s}), invalid("60s"));
  EXPECT_EQ(cluster.Refusal('A', core::Join{longest, std::string(core::kMaxValueBytes, 'x'), kTimeout}),
            absl::OkStatus());

  cluster.RunFor(4 * kTimeout);
  for (size_t i = 0; i < core::kMaxElections; ++i) {
    cluster['A'].control().Open(core::Join{.election = absl::StrCat(i)}, [](const core::EpochIndication&) {});
  }
  cluster.RunFor(5ms);
  EXPECT_THAT(cluster.Refusal('A', core::Join{.election = "more"}), StatusIs(StatusCode::kResourceExhausted, "10000"));
  EXPECT_EQ(cluster.Refusal('A', core::Join{.election = "0"}), absl::OkStatus());
}

TEST(Watcher, SeesNoGapWhileTheHoldersNodeSendsItsTableAfresh) {
  SimCluster cluster({.nodes = 2, .config = {.budgets = {.remembered_names = 1, .table_bytes = 1}}});
  std::vector<Candidate*> passing;
  for (const char* name : {"one", "two", "three"}) passing.push_back(&cluster.Campaign("A", name));
  cluster.Campaign("A", "sent first");
  cluster.RunFor(kTimeout);
  cluster.Campaign("A", "job");
  Watcher& watcher = cluster.Watch('B', {.election = "job"});
  cluster.RunFor(kTimeout);
  const size_t shown = watcher.log().shown.size();
  ASSERT_NE(watcher.current().ts, 0);

  for (Candidate* candidate : passing) candidate->Resign();
  cluster.RunFor(4 * kTimeout);

  EXPECT_EQ(watcher.log().shown.size(), shown);
}

}  // namespace
}  // namespace epochcast::sim
