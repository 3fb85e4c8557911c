// Founding, and disks that are lost, full or trimmed.
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"

namespace epochcast::sim {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(Founding, WaitsForEveryMemberAndThenForNoLease) {
  SimCluster cluster(SimCluster::Unstarted(), {.nodes = 3});
  cluster.Start("AB");
  cluster.RunFor(10 * kTimeout);
  EXPECT_THAT(cluster.Await(cluster.Broadcast('A', "early")).status, StatusIs(StatusCode::kUnavailable, "waits for C"));

  cluster.Start("C");
  cluster.RunUntil([&] { return cluster['A'].control().core().status().epoch.has_value(); }, kTimeout / 5);
  cluster.RunUntilReady();

  EXPECT_EQ(cluster.Await(cluster.Broadcast('A', "hello")).status, absl::OkStatus());
  for (const Node& node : cluster.nodes()) {
    EXPECT_EQ(node.control().core().cluster(), cluster['A'].replicate().core().cluster());
    EXPECT_EQ(node.replicate().core().cluster(), cluster['A'].replicate().core().cluster());
  }
}

TEST(Founding, NoCursorNamesAClusterThatOnlyItsFounderKnows) {
  SimCluster cluster(SimCluster::Unstarted(), {.nodes = 3});
  cluster.Start("ABC");
  cluster.nodes().replicate_tap = [&](Slot, Slot, const internal::Replication& message) {
    if (message.envelope().cluster_id() != 0) cluster.Cut("A", "BC");
  };
  cluster.RunUntil([&] { return cluster['A'].ready(); });

  const Reply& reply = cluster.Await(cluster.Send('A', core::Subscribe{}));

  EXPECT_THAT(reply.status, StatusIs(StatusCode::kUnavailable, "no majority"));
  EXPECT_EQ(reply.cursor, "");
}

TEST(LostDisk, ALateMessageFromAStoreThatIsGoneDoesNotDisplaceItsSuccessor) {
  for (const bool hearer_is_new : {false, true}) {
    SimCluster cluster;
    std::optional<internal::Heartbeat> late;
    cluster.Cut("A", "B");
    cluster['B'].ReplaceStore();
    cluster.nodes().control_tap = [&](Slot from, Slot to, const internal::Heartbeat& heartbeat) {
      if (!late && from == cluster['B'].slot() && to == cluster['A'].slot()) late = heartbeat;
    };
    cluster.Start("B");
    cluster.RunUntil([&] { return late.has_value(); });
    cluster['B'].ReplaceStore();
    cluster.Heal();
    cluster.Start("B");
    cluster.RunUntilReady();
    const int boots = cluster['B'].boots();

    if (hearer_is_new) cluster['A'].ReplaceStore();
    cluster.Start("A");
    cluster['A'].control().Input([&](auto& driver) { driver.OnPeerMessage("B", std::move(*late)); });
    cluster.RunFor(4 * kTimeout);

    EXPECT_EQ(cluster['B'].boots(), boots) << "B started again as a learner";
  }
}

TEST(LostDisk, WipingEveryMemberInTurnLosesNoMessageAndRepeatsNoToken) {
  SimCluster cluster;
  Candidate& candidate = cluster.Campaign("ABC", "job");
  for (const char node : {'A', 'B', 'C'}) {
    cluster.RunUntil([&] { return candidate.token() != 0; });
    cluster.Await(cluster.Broadcast(node, std::string("from ") + node));
    cluster[node].ReplaceStore();
    cluster[node].Start();
    cluster.RunUntilReady();
  }
  cluster.RunUntilQuiet();

  for (const char node : {'A', 'B', 'C'})
    EXPECT_THAT(cluster.Delivered(node), ElementsAre("from A", "from B", "from C"));
}

TEST(LostDisk, ALearnerWaitsForTheOneMemberThatHasAMessage) {
  SimCluster cluster({.nodes = 5});
  cluster.Cut("ABC", "DE");
  cluster.Await(cluster.Broadcast('A', "hello"));
  cluster.Crash("C");
  cluster['A'].ReplaceStore();
  cluster['B'].ReplaceStore();
  cluster.Heal();
  cluster.Start("AB");
  cluster.RunFor(20 * kTimeout);
  EXPECT_THAT(cluster.ReadFrom('A', "start").status, StatusIs(StatusCode::kUnavailable, "waits for C"));
  EXPECT_THAT(cluster.ReadFrom('D', "start").status, StatusIs(StatusCode::kUnavailable, "no majority"));

  cluster.Start("C");
  cluster.RunUntilReady();
  EXPECT_THAT(cluster.ReadFrom('D', "start").payloads, ElementsAre("hello"));
}

TEST(LostDisk, ALearnerKeepsThePromiseOfItsLostDisk) {
  SimCluster cluster;
  Candidate& holder = cluster.Campaign("A", "job", 5s);
  cluster.Cut("A", "C");
  cluster.RunUntil([&] { return holder.token() != 0; });
  cluster.RunFor(6s);
  Candidate& rival = cluster.Campaign("C", "job");

  // A starts again as well, and so no longer says that it holds anything.
  cluster.Crash("A");
  cluster['B'].ReplaceStore();
  cluster.Start("AB");
  cluster.RunUntil([&] { return holder.token() == 0 && (rival.token() != 0 || holder.token() != 0); }, 20s);
}

TEST(LostDisk, JoiningWithoutAMemberTakesAMinute) {
  SimCluster cluster({.nodes = 5});
  cluster.Await(cluster.Broadcast('A', "hello"));
  cluster.Crash("E");
  cluster['A'].ReplaceStore();
  cluster['A'].config().join_without = SimCluster::Members("E");
  cluster.Start("A");

  cluster.RunFor(59s);
  EXPECT_FALSE(cluster['A'].IsVoter());
  cluster.RunUntilReady();
  EXPECT_THAT(cluster.Delivered('A'), ElementsAre("hello"));
}

TEST(LostDisk, AStoreThatWentBackwardsLearnsAgain) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "one"));
  const Records snapshot = cluster['A'].disk().synced();
  cluster.Await(cluster.Broadcast('A', "two"));
  cluster.RunUntilQuiet();

  cluster['A'].ReplaceStore(snapshot);
  cluster.Start("A");
  cluster.RunUntil([&] { return !cluster['A'].IsVoter(); });
  cluster.RunUntilReady();
  cluster.Await(cluster.Broadcast('A', "three"));

  EXPECT_THAT(cluster.ReadFrom('B', "start").payloads, ElementsAre("one", "two", "three"));
}

TEST(LostDisk, AStaleStoreCannotDeposeAMemberThatWasReplacedSince) {
  SimCluster cluster;
  const Records snapshot = cluster['A'].disk().synced();
  cluster['C'].ReplaceStore();
  cluster.Start("C");
  cluster.RunUntilReady();
  cluster.Await(cluster.Broadcast('A', "hello"));
  cluster.RunFor(4 * kTimeout);
  const int boots = cluster['C'].boots();

  // A takes C's store for an impostor, and says so before anyone can tell A about its own.
  cluster['A'].ReplaceStore(snapshot);
  cluster.nodes().network().CutOneWay(SimCluster::Members("A"), SimCluster::Members("BC"));
  cluster.Start("A");
  cluster.RunFor(kTimeout);
  cluster.Heal();
  cluster.RunFor(4 * kTimeout);
  cluster.RunUntilReady();

  EXPECT_EQ(cluster['C'].boots(), boots);
  EXPECT_THAT(cluster.Delivered('A'), ElementsAre("hello"));
}

TEST(LostDisk, AStaleStoreGivesInThoughEveryOtherMemberWasReplacedSince) {
  for (const int nodes : {2, 3, 4, 5}) {
    SimCluster cluster({.nodes = nodes});
    const Records snapshot = cluster['A'].disk().synced();
    for (const Slot peer : cluster['A'].config().peers()) {
      cluster.nodes()[peer].ReplaceStore();
      cluster.nodes()[peer].Start();
      cluster.RunUntilReady();
    }
    cluster.Await(cluster.Broadcast('A', "hello"));

    cluster['A'].ReplaceStore(snapshot);
    cluster.Start("A");
    cluster.RunFor(4 * kTimeout);

    EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("hello"));
  }
}

TEST(FullDisk, RefusesBroadcastsOnThatNodeOnlyAndUntilThereIsRoom) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "one"));
  cluster.RunUntilQuiet();
  cluster['A'].SetRoom(Node::Room::kNone);

  EXPECT_THAT(cluster.Await(cluster.Broadcast('A', "refused")).status,
              StatusIs(StatusCode::kResourceExhausted, "disk"));
  EXPECT_EQ(cluster.Await(cluster.Broadcast('B', "two")).status, absl::OkStatus());
  EXPECT_THAT(cluster.Delivered('A'), ElementsAre("one"));

  cluster['A'].SetRoom(Node::Room::kAmple);
  cluster.RunUntilQuiet();
  EXPECT_EQ(cluster.Await(cluster.Broadcast('A', "three")).status, absl::OkStatus());
  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("one", "two", "three"));
}

TEST(Retention, KeepsAboutTheStatedSizeAndTellsAReaderThatFellBehind) {
  constexpr size_t kPayloadBytes = 1000;
  SimCluster cluster({.config = {.retain_bytes = 20 * kPayloadBytes}});
  const std::string old_cursor = cluster.ReadFrom('A', "start").cursor;
  for (int i = 0; i < 200; ++i) cluster.Await(cluster.Broadcast('A', std::string(kPayloadBytes, 'x')));
  cluster.RunFor(3s);

  const size_t kept = cluster.ReadFrom('B', "start").payloads.size();
  EXPECT_THAT(kept, testing::AllOf(testing::Ge(15), testing::Le(30)));
  EXPECT_LT(cluster['B'].disk().synced().size(), 6 * kept + 20);
  EXPECT_THAT(cluster.ReadFrom('B', old_cursor).status, StatusIs(StatusCode::kOutOfRange, "oldest"));
}

TEST(Retention, AMemberThatNobodyCanSupplyInstallsTheFloorWithItsKeys) {
  SimCluster cluster;
  cluster.Crash("C");
  cluster.Await(cluster.Broadcast('A', "dropped", "key"));
  const std::string cursor = cluster.ReadFrom('A', "start").cursor;
  cluster.Await(cluster.Broadcast('A', "kept"));
  for (const char node : {'A', 'B'})
    EXPECT_EQ(cluster.Await(cluster.Send(node, core::Trim{cursor})).status, absl::OkStatus());
  cluster.RunFor(3s);

  cluster.Start("C");
  cluster.RunUntilQuiet();
  EXPECT_EQ(cluster.Await(cluster.Broadcast('C', "dropped", "key")).status, absl::OkStatus());

  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("kept"));
  EXPECT_THAT(cluster.ReadFrom('C', cursor).payloads, ElementsAre("kept"));
}

// Leaves C far behind, and able to hear only of A's floor, which A has taken from a peer but cannot sync.
void OfferCAnUnsyncedFloor(SimCluster& cluster, Duration stall) {
  cluster.Crash("C");
  cluster.Await(cluster.Broadcast('B', "A has this"));
  cluster.RunUntilQuiet();
  cluster.Crash("A");
  cluster.Await(cluster.Broadcast('B', "dropped", "key"));
  const std::string end = cluster.ReadFrom('B', "start").cursor;
  for (const char node : {'B', 'D', 'E'}) cluster.Await(cluster.Send(node, core::Trim{end}));
  cluster.RunFor(kTimeout);

  cluster.Cut("C", "ABDE");
  cluster.Start("AC");
  cluster.RunFor(kTimeout / 5);
  cluster['A'].disk().Stall(stall);
  cluster.RunFor(kTimeout);
  cluster.Heal();
  cluster.Cut("C", "BDE");
  cluster.RunFor(2 * kTimeout);
  cluster.Heal();
}

TEST(Retention, AFloorIsPassedOnOnlyWithAllThatItHides) {
  SimCluster cluster({.nodes = 5, .disk = {.shows_unsynced = false}});
  OfferCAnUnsyncedFloor(cluster, 1800ms);
  cluster.RunUntilQuiet();

  cluster.Await(cluster.Broadcast('C', "dropped", "key"));

  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, IsEmpty());
}

TEST(Retention, AFloorIsNotAwaitedFromAStalledDisk) {
  SimCluster cluster({.nodes = 5, .disk = {.shows_unsynced = false}});
  OfferCAnUnsyncedFloor(cluster, 1h);
  cluster.Await(cluster.Broadcast('B', "kept"));
  cluster.RunFor(10 * kTimeout);

  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("kept"));
}

}  // namespace
}  // namespace epochcast::sim
