#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"

namespace epochcast::sim {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;

char LeaderOfOrder(SimCluster& cluster, char seen_by = 'A') {
  const auto order = [&] { return cluster[seen_by].replicate().core().status().order; };
  cluster.RunUntil([&] { return order().leader && core::LeaderOf(order().ts) == order().leader; });
  return static_cast<char>('A' + order().leader.value() - 1);
}

const Reply& Place(SimCluster& cluster, char node, const std::string& payload) {
  return cluster.Publish(node, payload, {.ordered = true});
}

TEST(Order, IsTheSameOnEveryNodeLiveAndAfterARestart) {
  SimCluster cluster({.weather = {.longest_delay = 20ms}});
  const Reply& live = cluster.Send('A', core::Subscribe{});
  for (int i = 0; i < 20; ++i) {
    for (const char node : {'A', 'B', 'C'}) cluster.Broadcast(node, absl::StrCat(std::string(1, node), i));
    cluster.RunFor(2ms);
  }
  cluster.RunUntil([&] { return live.payloads.size() == 60; });
  cluster.Crash("ABC");
  cluster.Start("ABC");
  cluster.RunUntilReady();

  for (const char node : {'A', 'B', 'C'}) {
    const Reply& replay = cluster.ReadFrom(node, "start");
    EXPECT_EQ(replay.payloads, live.payloads);
    EXPECT_EQ(replay.indexes, live.indexes);
  }
}

TEST(Order, AReceiptHasTheIndexFromWhichAStreamCanStart) {
  SimCluster cluster;
  cluster.Await(Place(cluster, 'A', "one"));
  const uint64_t index = cluster.Await(Place(cluster, 'B', "two")).indexes.at(0);
  const Reply& future = cluster.Send('A', core::Subscribe{.from = absl::StrCat(index + 2)});
  cluster.RunFor(10ms);
  cluster.Await(Place(cluster, 'C', "three"));
  cluster.Await(Place(cluster, 'C', "four"));

  const Reply& read = cluster.ReadFrom('C', absl::StrCat(" ", index, "\r\n"));
  EXPECT_THAT(read.payloads, ElementsAre("two", "three", "four"));
  EXPECT_EQ(read.indexes.front(), index);
  EXPECT_THAT(future.payloads, ElementsAre("four"));

  cluster.Await(cluster.Send('C', core::Trim{read.cursor}));
  EXPECT_THAT(cluster.ReadFrom('C', absl::StrCat(index)).status, StatusIs(StatusCode::kOutOfRange, "no longer kept"));
}

TEST(Order, OnlyOrderedReadersWaitWhileTheLeaderIsFrozen) {
  SimCluster cluster;
  const char leader = LeaderOfOrder(cluster);
  const char other = leader == 'A' ? 'B' : 'A';
  const Reply& ordered = cluster.Send(other, core::Subscribe{});
  const Reply& causal = cluster.Send(other, core::Subscribe{.causal = true});
  cluster.RunFor(10 * kTimeout);

  cluster[leader].Pause(1h);
  const Reply& sent = cluster.Broadcast(other, "hello");
  cluster.RunFor(20ms);
  EXPECT_EQ(sent.status, absl::OkStatus());
  EXPECT_THAT(causal.payloads, ElementsAre("hello"));
  EXPECT_THAT(ordered.payloads, IsEmpty());

  cluster.RunUntil([&] { return !ordered.payloads.empty(); }, 300ms);
}

TEST(Order, AClosedConnectionIsSilenceAtOnce) {
  SimCluster cluster;
  const char leader = LeaderOfOrder(cluster);
  const char other = leader == 'A' ? 'B' : 'A';
  cluster.Await(Place(cluster, other, "before"));

  cluster[leader].Crash(Disk::Unsynced::kKept);
  const Reply& after = Place(cluster, other, "after");

  cluster.RunUntil([&] { return after.status.has_value(); }, 30ms);
  EXPECT_EQ(after.status, absl::OkStatus());
}

TEST(Order, MakesProgressOnEveryGraphOfThreeThatHasAMajority) {
  const std::vector<std::pair<std::string, std::string>> links = {{"A", "B"}, {"B", "A"}, {"A", "C"},
                                                                  {"C", "A"}, {"B", "C"}, {"C", "B"}};
  for (unsigned cut = 0; cut < 1U << links.size(); ++cut) {
    SCOPED_TRACE(cut);
    SimCluster cluster({}, cut + 1);
    LeaderOfOrder(cluster);
    std::string connected;
    for (size_t i = 0; i < links.size(); ++i) {
      const auto& [from, to] = links[i];
      if ((cut >> i & 1) != 0) cluster.nodes().network().CutOneWay(SimCluster::Members(from), SimCluster::Members(to));
      if ((cut >> (i & ~1U) & 3) == 0) connected += from;
    }
    cluster.RunFor(2 * kTimeout);

    for (const char node : connected) {
      const Reply& placed = Place(cluster, node, absl::StrCat("from ", std::string(1, node)));
      cluster.RunUntil([&] { return placed.status.has_value(); }, 2s);
      EXPECT_EQ(placed.status, absl::OkStatus()) << node;
    }
  }
}

TEST(Order, KeepsOneLeaderAndMakesProgressWithAHundredMillisecondsBetweenNodes) {
  SimCluster cluster;
  cluster.SetWeather({.shortest_delay = 100ms, .longest_delay = 110ms});
  cluster.Crash(std::string(1, LeaderOfOrder(cluster) == 'C' ? 'C' : 'B'));
  cluster.RunFor(10 * kTimeout);
  const core::EpochTs ts = cluster['A'].replicate().core().status().order.ts;

  for (int i = 0; i < 20; ++i) {
    const Reply& placed = Place(cluster, 'A', absl::StrCat(i));
    cluster.RunUntil([&] { return placed.status.has_value(); }, 700ms);
    EXPECT_EQ(placed.status, absl::OkStatus());
  }
  EXPECT_EQ(cluster['A'].replicate().core().status().order.ts, ts);
}

// Each of B, C and D reaches a majority, through A and E, but no two of them hear each other.
TEST(Order, ThreeLeadersDoNotKeepAMinorityEach) {
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    SimCluster cluster({.nodes = 5}, seed);
    cluster.Cut("ABCDE", "ABCDE");
    cluster.RunFor(2 * kTimeout);
    cluster.nodes().network().Heal(SimCluster::Members("AB"), SimCluster::Members("CDE"));
    cluster.RunFor(2 * kTimeout);

    for (const char node : {'A', 'C', 'D', 'E'})
      EXPECT_EQ(cluster.Await(Place(cluster, node, {node})).status, absl::OkStatus());
  }
}

TEST(Order, AnIdleClusterWritesNothingAndAnUnreadOneLittleMore) {
  SimCluster cluster;
  const auto writes = [&] { return cluster['A'].disk().writes(core::Lane::kReplicate); };
  cluster.Await(cluster.Broadcast('A', "first"));
  cluster.RunFor(5s);
  const size_t idle = writes();
  cluster.RunFor(10s);
  EXPECT_EQ(writes(), idle);

  for (int i = 0; i < 200; ++i) cluster.Await(cluster.Broadcast('A', absl::StrCat(i)));
  EXPECT_LE(writes() - idle, 220);
}

// Restarting a node while another is down makes it start a new log.
void MintOrigins(SimCluster& cluster, int count) {
  cluster.Crash("C");
  for (int i = 0; i < count; ++i) {
    cluster.Crash("A");
    cluster.Start("A");
    cluster.RunUntilReady();
    cluster.Await(cluster.Broadcast('A', absl::StrCat(i)));
  }
}

TEST(Order, CursorsAndTheirErrorsStayShortAfterFiveHundredOrigins) {
  SimCluster cluster;
  const std::string early = cluster.ReadFrom('B', "start").cursor;
  MintOrigins(cluster, 500);
  ASSERT_EQ(cluster['B'].replicate().core().status().origins, 500);

  const Reply& ordered = cluster.ReadFrom('B', "start");
  const Reply& causal = cluster.Await(cluster.Send('B', core::Subscribe{.no_follow = true, .causal = true}));
  EXPECT_EQ(ordered.payloads.size(), 500);
  EXPECT_LT(ordered.cursor.size(), 100);
  EXPECT_LT(causal.cursor.size(), 100);

  cluster.Await(cluster.Send('B', core::Trim{ordered.cursor}));
  const absl::Status refusal = *cluster.ReadFrom('B', early).status;
  EXPECT_EQ(refusal.code(), StatusCode::kOutOfRange);
  EXPECT_LT(refusal.message().size(), 200);
}

TEST(Order, ThePositionsThatAClientNamesAreFoldedIntoAnIndex) {
  SimCluster cluster;
  MintOrigins(cluster, 10);
  const Reply& read = cluster.ReadFrom('B', "start");
  const core::Frontier past = StoredLogs(cluster['B'].disk().synced()).delivered;

  const Reply& sent = cluster.Await(cluster.Publish('B', "reply", {.after_positions = past}));

  EXPECT_EQ(sent.folded, past);
  EXPECT_GE(sent.folded_index, read.indexes.back());
}

TEST(Order, ACursorOfALostPastGetsDataLossAndItsMemberRejoins) {
  SimCluster cluster;
  cluster.Await(Place(cluster, 'A', "kept"));
  cluster.RunUntilQuiet();
  cluster.Crash("B");
  cluster.Await(Place(cluster, 'C', "only A and C"));
  const std::string lost = cluster.ReadFrom('C', "start").cursor;
  cluster.RunUntilQuiet();
  cluster.Crash("C");
  cluster['A'].ReplaceStore();
  cluster['A'].config().join_without = SimCluster::Members("C");
  cluster.Start("AB");
  cluster.RunUntil([&] { return cluster['A'].IsVoter(); }, 70s);
  const uint64_t index = cluster.Await(Place(cluster, 'B', "after the loss")).indexes.at(0);
  EXPECT_THAT(cluster.ReadFrom('B', lost).status, StatusIs(StatusCode::kDataLoss, "does not have"));

  cluster['C'].MayBeStale();
  cluster.Start("C");
  cluster.RunUntilQuiet();
  cluster.RunUntilReady();

  const Reply& read = cluster.ReadFrom('C', "start");
  EXPECT_THAT(read.payloads, ElementsAre("kept", "after the loss", "only A and C"));
  EXPECT_EQ(read.indexes.at(1), index);
  EXPECT_THAT(cluster.ReadFrom('C', lost).status, StatusIs(StatusCode::kDataLoss, "does not have"));
}

TEST(Order, MessagesWhoseCausesAreLostAreDeliveredWithoutThemAtOnceAndEveryCallEnds) {
  const std::vector<std::string> effects(30, "effect");
  SimCluster cluster;
  cluster.Crash("B");
  for (const std::string& effect : effects) {
    cluster.Await(cluster.Broadcast('C', "cause"));
    cluster.RunUntilQuiet();
    cluster.Await(cluster.Broadcast('A', effect));
    cluster.RunUntilQuiet();
  }
  cluster.Crash("C");
  // A's own log goes first, and A dies before it relays C's.
  cluster['B'].config().budgets.steps_per_turn = 1;
  cluster.nodes().replicate_tap = [&](Slot from, Slot, const internal::Replication& message) {
    if (from == Slot(1) && !message.batches().empty()) cluster.world().After({}, [&] { cluster.Crash("A"); });
  };
  cluster.Start("B");
  cluster.RunUntil([&] { return !cluster['A'].running(); });
  cluster.nodes().replicate_tap = nullptr;
  cluster.RunFor(kTimeout);
  ASSERT_EQ(StoredLogs(cluster['B'].disk().synced()).tips.size(), 1);

  cluster['A'].ReplaceStore();
  cluster['A'].config().join_without = SimCluster::Members("C");
  cluster.Start("A");
  cluster.RunUntil([&] { return cluster['A'].IsVoter(); }, 70s);

  for (const char node : {'A', 'B'}) {
    EXPECT_EQ(cluster.ReadFrom(node, "start").payloads, effects);
    EXPECT_EQ(cluster.Await(cluster.Send(node, core::CatchUp{})).status, absl::OkStatus());
  }
}

TEST(Since, StartsAtTheFirstMessageFromThenOnAndReportsWhatIsDropped) {
  SimCluster cluster({.config = {.budgets = {.entries_per_waypoint = 3}}});
  std::vector<int64_t> times;
  for (int i = 0; i < 20; ++i) {
    cluster.RunFor(1s);
    times.push_back(
        cluster.ReadFrom('A', absl::StrCat(cluster.Await(Place(cluster, 'A', absl::StrCat(i))).indexes.at(0)))
            .times.at(0));
  }
  const auto since = [&](int64_t micros) -> const Reply& {
    return cluster.Await(cluster.Send('B', core::Subscribe{.no_follow = true, .since_micros = micros}));
  };

  EXPECT_THAT(since(times[17]).payloads, ElementsAre("17", "18", "19"));
  EXPECT_THAT(since(times[17] + 1).payloads, ElementsAre("18", "19"));
  EXPECT_EQ(since(0).payloads.size(), 20);

  const std::string waiting = since(times.back() + 5'000'000).cursor;
  cluster.Await(Place(cluster, 'A', "too early"));
  cluster.RunFor(6s);
  cluster.Await(Place(cluster, 'A', "in time"));
  const Reply& resumed = cluster.ReadFrom('C', waiting);
  EXPECT_THAT(resumed.payloads, ElementsAre("in time"));

  cluster.Await(cluster.Send('B', core::Trim{resumed.cursor}));
  EXPECT_THAT(since(times[17]).status, StatusIs(StatusCode::kOutOfRange, "no longer kept"));
}

TEST(Headers, ArePartOfWhatAKeyComparesInAnyOrder) {
  SimCluster cluster;
  cluster.Await(cluster.Publish('A', "paid", {.key = "k", .headers = {{"a", "1"}, {"b", "2"}}}));
  cluster.RunUntilQuiet();

  EXPECT_EQ(cluster.Await(cluster.Publish('B', "paid", {.key = "k", .headers = {{"b", "2"}, {"a", "1"}}})).status,
            absl::OkStatus());
  EXPECT_THAT(cluster.Await(cluster.Publish('B', "paid", {.key = "k", .headers = {{"a", "1"}}})).status,
              StatusIs(StatusCode::kAlreadyExists, "header"));
  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("paid"));
}

}  // namespace
}  // namespace epochcast::sim
