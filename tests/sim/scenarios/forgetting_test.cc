#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/scenarios/sim_cluster.h"

namespace epochcast::sim {
namespace {

using core::keys::Kind;
using testing::ElementsAre;
using testing::IsEmpty;

// Only the time of day moves that far.
void PassHours(SimCluster& cluster, int hours) {
  for (; hours > 0; --hours) {
    for (Node& node : cluster.nodes()) node.StepWallClock(1h);
    cluster.RunFor(1200ms);
  }
}

void TrimAll(SimCluster& cluster, std::string_view nodes) {
  const std::string end = cluster.ReadFrom(nodes.front(), "now").cursor;
  for (const char node : nodes) EXPECT_EQ(cluster.Await(cluster.Send(node, core::Trim{end})).status, absl::OkStatus());
}

size_t CountRecords(Node& node, Kind kind) {
  size_t count = 0;
  node.disk().synced().Scan(core::keys::Of(kind), core::keys::Of(kind), [&](auto, auto) { return ++count != 0; });
  return count;
}

TEST(Keys, AreForgottenADayAfterTheirMessagesAreDroppedAndOnEveryNodeAlike) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "dropped", "old"));
  TrimAll(cluster, "ABC");
  PassHours(cluster, 6);
  cluster.Await(cluster.Broadcast('A', "kept", "new"));
  const auto resend_through = [&](char node) {
    cluster.Await(cluster.Broadcast(node, "dropped", "old"));
    cluster.Await(cluster.Broadcast(node, "kept", "new"));
  };

  PassHours(cluster, 18);
  resend_through('B');
  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("kept"));

  // C has yet to sweep its index when the key comes again.
  cluster['C'].disk().Stall(9s);
  PassHours(cluster, 7);
  resend_through('B');
  cluster.RunUntilQuiet();
  for (const char node : {'A', 'B', 'C'})
    EXPECT_THAT(cluster.ReadFrom(node, "start").payloads, ElementsAre("kept", "dropped"));
}

TEST(Keys, AreRememberedWhileAnyNodeKeepsTheirMessage) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "once", "key"));
  TrimAll(cluster, "AB");
  PassHours(cluster, 40);

  cluster.Await(cluster.Broadcast('A', "once", "key"));

  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("once"));
}

TEST(Keys, LeaveNothingOnTheDiskAfterTheMemoryThatTheOperatorChose) {
  SimCluster cluster({.config = {.key_memory = 2h}});
  for (int i = 0; i < 50; ++i) cluster.Await(cluster.Broadcast('A', "x", absl::StrCat(i)));
  cluster.RunFor(2s);
  TrimAll(cluster, "ABC");
  cluster.RunFor(1s);
  EXPECT_EQ(CountRecords(cluster['B'], Kind::kRun), 50);
  EXPECT_EQ(CountRecords(cluster['B'], Kind::kCheckpoint), 0);

  PassHours(cluster, 8);
  EXPECT_EQ(CountRecords(cluster['B'], Kind::kRun), 0);

  const size_t entries = CountRecords(cluster['B'], Kind::kEntry);
  PassHours(cluster, 8);
  EXPECT_EQ(CountRecords(cluster['B'], Kind::kEntry), entries);
}

TEST(Keys, ACopyThatTurnsUpADayLaterIsNoNewMessage) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('C', "first"));
  cluster.Cut("C", "AB");
  cluster.Broadcast('C', "in doubt", "key");
  cluster.RunFor(50ms);
  cluster.Crash("C");
  cluster.Await(cluster.Broadcast('A', "in doubt", "key"));
  TrimAll(cluster, "AB");
  PassHours(cluster, 31);
  ASSERT_EQ(CountRecords(cluster['A'], Kind::kRun), 0);
  const Reply& causal = cluster.Send('A', core::Subscribe{.causal = true});

  cluster.Heal();
  cluster.Start("C");
  cluster.RunUntilQuiet();
  cluster.RunUntilReady();
  EXPECT_EQ(cluster.Await(cluster.Broadcast('C', "fresh")).status, absl::OkStatus());

  for (const char node : {'A', 'B', 'C'}) EXPECT_THAT(cluster.ReadFrom(node, "start").payloads, ElementsAre("fresh"));
  EXPECT_THAT(causal.payloads, ElementsAre("fresh"));
}

TEST(Keys, AMessageThatWaitedForHoursIsNotAcknowledgedAndItsRetryIsDelivered) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('C', "first"));
  TrimAll(cluster, "ABC");
  cluster.Cut("C", "AB");
  const Reply& frozen = cluster.Broadcast('C', "slow", "key");
  cluster.RunFor(20ms);
  cluster['C'].Pause(1h);
  PassHours(cluster, 5);

  cluster.Heal();
  cluster['C'].Relieve();
  EXPECT_THAT(cluster.Await(frozen).acknowledged, IsEmpty());
  cluster.RunUntilQuiet();
  EXPECT_EQ(cluster.Await(cluster.Broadcast('C', "slow", "key")).status, absl::OkStatus());

  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("slow"));
}

TEST(Keys, AreNotForgottenWhileTheOneNodeThatKeepsThemRestarts) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "once", "key"));
  TrimAll(cluster, "ABC");
  cluster.Await(cluster.Broadcast('A', "kept by A", "other"));
  TrimAll(cluster, "BC");
  PassHours(cluster, 40);
  cluster.Crash("A");
  PassHours(cluster, 3);
  cluster.Start("A");

  cluster.Await(cluster.Broadcast('B', "kept by A", "other"));

  cluster.RunUntilReady();
  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("kept by A"));
}

TEST(Eras, OfAMemberThatWasLeftOutDoNotHoldUpTheClusterWhenItReturns) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "first"));
  TrimAll(cluster, "ABC");
  cluster.Crash("A");
  PassHours(cluster, 5);
  cluster.Crash("C");
  cluster['B'].ReplaceStore();
  cluster['B'].config().join_without = SimCluster::Members("C");
  cluster.Start("AB");
  cluster.RunUntil([&] { return cluster['B'].IsVoter(); }, 70s);
  cluster.RunFor(1s);

  cluster['C'].MayBeStale();
  cluster.Start("C");
  cluster.RunFor(5s);

  for (const char node : {'A', 'B', 'C'})
    EXPECT_EQ(cluster.Await(cluster.Broadcast(node, {node})).status, absl::OkStatus());
}

TEST(Retention, DropsCommandsThatNoMessageFollows) {
  SimCluster cluster({.nodes = 1, .config = {.retain_bytes = 2000}});
  cluster.Await(cluster.Broadcast('A', "last"));
  const std::string end = cluster.ReadFrom('A', "start").cursor;

  for (uint64_t token = 1; token <= 300; ++token) {
    cluster.Await(cluster.Send('A', core::ChangeTable{internal::Command::VERB_RAISE_FENCE, "job", token}));
  }
  cluster.RunFor(1s);

  EXPECT_LT(CountRecords(cluster['A'], Kind::kEntry), 30);
  EXPECT_EQ(cluster.ReadFrom('A', end).status, absl::OkStatus());
}

TEST(RetentionByAge, IgnoresOneWrongClockAndARestartMakesNothingYoungAgain) {
  SimCluster cluster({.config = {.retain_age = 10h}});
  cluster.Await(cluster.Broadcast('A', "old"));
  cluster.RunFor(2s);
  for (const Duration step : {720h, -720h}) {
    cluster['A'].StepWallClock(step);
    cluster.RunFor(2s);
    cluster['A'].SetWallClockRight();
  }
  PassHours(cluster, 9);
  cluster.Crash("A");
  cluster.Start("A");
  cluster.RunUntilReady();
  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("old"));

  cluster['B'].StepWallClock(-720h);
  PassHours(cluster, 1);
  for (const char node : {'A', 'B'}) EXPECT_THAT(cluster.ReadFrom(node, "start").payloads, IsEmpty());
}

TEST(Snapshot, GoesOnAfterEachBreakInTheLink) {
  SimCluster cluster({.config = {.budgets = {.page_bytes = 1}}});
  for (int key = 0; key < 100; ++key) cluster.Await(cluster.Broadcast('A', "m", absl::StrCat(key)));
  TrimAll(cluster, "ABC");
  cluster.RunFor(2s);
  cluster['C'].ReplaceStore();
  cluster.Start("C");

  for (int breaks = 0; breaks < 10 && !cluster['C'].IsVoter(); ++breaks) {
    cluster.Cut("C", "AB");
    cluster.RunFor(1s);
    cluster.Heal();
    // A key takes 50 ms, so the link never lasts for all of them.
    cluster.nodes().network().SetWeather(SimCluster::Members("AB"), SimCluster::Members("C"),
                                         {.shortest_delay = 50ms, .longest_delay = 50ms});
    cluster.RunFor(3s);
  }

  EXPECT_TRUE(cluster['C'].IsVoter());
}

TEST(Snapshot, TakesAPartThatIsUnderWayForLongerThanALease) {
  SimCluster cluster;
  for (int key = 0; key < 400; ++key) cluster.Await(cluster.Broadcast('A', "m", absl::StrCat(key)));
  TrimAll(cluster, "ABC");
  cluster.RunFor(2s);
  cluster.nodes().network().SetWeather(SimCluster::Members("AB"), SimCluster::Members("C"),
                                       {.bytes_per_second = 15'000});
  cluster['C'].ReplaceStore();
  cluster.Start("C");

  // As a real link does while the pieces of a message come.
  for (int turn = 0; turn < 100 && !cluster['C'].IsVoter(); ++turn) {
    cluster['C'].replicate().Input([](auto& driver) {
      for (const char* peer : {"A", "B"}) driver.OnPeerProgress(peer);
    });
    cluster.RunFor(100ms);
  }

  EXPECT_TRUE(cluster['C'].IsVoter());
}

TEST(Erasing, WaitsForAMemberThatIsCopyingWhichVotesOnlyOnceItHasCaughtUp) {
  constexpr size_t kPayloadBytes = 2000;
  SimCluster cluster(
      {.config = {.retain_bytes = 100'000, .budgets = {.feed_bytes = 8000, .page_bytes = 8000, .steps_per_turn = 2}}});
  int sent = 0;
  const auto publish = [&](size_t bytes) { cluster.Broadcast('A', std::string(bytes, 'x'), absl::StrCat(++sent)); };
  for (int i = 0; i < 600; ++i) {
    publish(i < 500 ? 0 : kPayloadBytes);
    cluster.RunFor(2ms);
  }
  cluster.nodes().network().SetWeather(SimCluster::Members("AB"), SimCluster::Members("C"),
                                       {.longest_delay = 60ms, .bytes_per_second = 30 * kPayloadBytes});
  cluster['C'].ReplaceStore();
  cluster.Start("C");

  for (int i = 0; i < 300 && !cluster['C'].IsVoter(); ++i) {
    publish(kPayloadBytes);
    cluster.RunFor(100ms);
  }

  ASSERT_TRUE(cluster['C'].IsVoter());
  EXPECT_LT(cluster['A'].replicate().core().status().members[Slot(3)].lag_bytes, 15 * kPayloadBytes);
}

}  // namespace
}  // namespace epochcast::sim
