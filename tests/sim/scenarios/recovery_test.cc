// Losses that a cluster cannot mend by itself, and operators' mistakes.
#include "core/limits.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"
#include "tests/sim/world/backup.h"

namespace epochcast::sim {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;

constexpr Duration kMonth = 30 * 24h;

// The checkers object if a token does not rise, or if two leases overlap.
void ElectAHolder(SimCluster& cluster, std::string_view through, std::optional<Duration> ttl = std::nullopt) {
  Candidate& holder = cluster.Campaign(through, "job", ttl);
  cluster.RunUntil([&] { return holder.token() != 0; }, core::kMaxLease + 10s);
  ttl ? holder.Crash() : holder.Resign();
  cluster.RunFor(10ms);
}

// B and C hand out tokens, the last with the longest lease, and take a message. A knows of none of it.
void GoOnWithoutA(SimCluster& cluster) {
  cluster.Await(cluster.Broadcast('A', "on all"));
  cluster.RunUntilQuiet();
  cluster.Crash("A");
  for (int i = 0; i < 3; ++i) ElectAHolder(cluster, "BC");
  ElectAHolder(cluster, "BC", core::kMaxLease);
  cluster.Await(cluster.Broadcast('B', "not on A"));
}

void Wipe(SimCluster& cluster, std::string_view nodes) {
  for (const char node : nodes) cluster[node].ReplaceStore();
}

void StartWithout(SimCluster& cluster, char node, std::string_view gone) {
  cluster[node].Crash();
  cluster[node].config().join_without = SimCluster::Members(gone);
  cluster.nodes().Start(cluster[node].only());
}

void AwaitVoter(SimCluster& cluster, char node) {
  for (Duration waited{}; waited < core::kMaxLease + 10s && !cluster[node].IsVoter(); waited += 1s) cluster.RunFor(1s);
  EXPECT_TRUE(cluster[node].IsVoter());
}

void RestoreAll(SimCluster& cluster, const Records& backup) {
  for (Node& node : cluster.nodes()) node.ReplaceStore(backup);
  cluster.RunFor(2 * kTimeout);
  cluster.nodes().Start(cluster.nodes().everyone());
  cluster.RunUntilReady();
  cluster.RunFor(2 * kTimeout);
}

uint64_t LatestToken(SimCluster& cluster) { return cluster['A'].control().core().status().epoch.value().ts.value(); }

// Each is an epoch of the cluster's own election, which the checkers hold to the same promises as any token.
void UseUpTokens(SimCluster& cluster) {
  for (int i = 0; i < 3; ++i) {
    for (Node& node : cluster.nodes()) node.Crash();
    cluster.nodes().Start(cluster.nodes().everyone());
    cluster.RunUntil([&] { return cluster['A'].control().core().status().epoch.has_value(); });
  }
}

TEST(LostMajority, NobodyVotesAndNothingIsLostIfTheDisksComeBack) {
  SimCluster cluster;
  GoOnWithoutA(cluster);
  const Records disk_of_b = cluster['B'].disk().synced();
  const Records disk_of_c = cluster['C'].disk().synced();
  Wipe(cluster, "BC");
  cluster.Start("ABC");
  cluster.RunFor(10 * kTimeout);

  EXPECT_THAT(cluster.ReadFrom('A', "start").status, StatusIs(StatusCode::kUnavailable, "B, C have lost their stores"));
  EXPECT_THAT(cluster.ReadFrom('B', "start").status, StatusIs(StatusCode::kUnavailable, "--join-without C"));

  cluster['B'].ReplaceStore(disk_of_b);
  cluster['C'].ReplaceStore(disk_of_c);
  cluster.Start("BC");
  const int boots = cluster['B'].boots() + cluster['C'].boots();
  cluster.RunFor(4 * kTimeout);
  EXPECT_EQ(cluster['B'].boots() + cluster['C'].boots(), boots) << "an old store was shut out";
  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("on all", "not on A"));
}

TEST(LostMajority, OneDiskThatComesBackIsEnoughForTheOtherToBeReplaced) {
  SimCluster cluster;
  GoOnWithoutA(cluster);
  const Records disk_of_c = cluster['C'].disk().synced();
  Wipe(cluster, "BC");
  cluster.Start("ABC");
  cluster.RunFor(4 * kTimeout);

  cluster['C'].ReplaceStore(disk_of_c);
  cluster.Start("C");
  cluster.RunUntilReady();

  EXPECT_THAT(cluster.ReadFrom('B', "start").payloads, ElementsAre("on all", "not on A"));
}

TEST(LostMajority, OnTheOperatorsWordLeasesAreWaitedOutAndTokensRiseThoughTheOtherStartsToo) {
  SimCluster cluster;
  GoOnWithoutA(cluster);
  Wipe(cluster, "BC");
  cluster.Start("A");
  StartWithout(cluster, 'B', "C");
  cluster.RunFor(4 * kTimeout);
  cluster.Start("C");

  ElectAHolder(cluster, "ABC");

  cluster.RunUntilReady();
  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("on all"));
}

TEST(LostMajority, AWordAboutOneMemberDoesNotCoverAnother) {
  SimCluster cluster({.nodes = 5});
  Wipe(cluster, "ABC");
  cluster.Start("BC");
  StartWithout(cluster, 'A', "B");
  cluster.RunFor(10 * kTimeout);

  EXPECT_THAT(cluster.ReadFrom('A', "start").status, StatusIs(StatusCode::kUnavailable, "--join-without B,C"));
}

TEST(LostMajority, AMemberThatWasLeftOutComesBackAndDeposesNobody) {
  SimCluster cluster;
  cluster.Crash("C");
  Wipe(cluster, "B");
  StartWithout(cluster, 'B', "C");
  AwaitVoter(cluster, 'B');
  cluster.Await(cluster.Broadcast('B', "meanwhile"));
  const int boots = cluster['B'].boots();

  cluster['C'].MayBeStale();
  cluster.Start("C");
  cluster.RunFor(4 * kTimeout);

  EXPECT_EQ(cluster['B'].boots(), boots);
  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("meanwhile"));
}

TEST(WrongClock, TokensRiseAtEveryRestoreAfterOneWithAClockAhead) {
  for (const int nodes : {1, 3}) {
    SimCluster cluster({.nodes = nodes});
    cluster['A'].StepWallClock(kMonth);
    RestoreAll(cluster, Restore(cluster['A'].disk().synced()));
    cluster['A'].SetWallClockRight();
    const Records backup = Restore(cluster['A'].disk().synced(), /*backup_id=*/8);

    for (int restores = 0; restores < 2; ++restores) {
      UseUpTokens(cluster);
      RestoreAll(cluster, backup);
    }
    EXPECT_LT(LatestToken(cluster), uint64_t{1} << 53);
  }
}

TEST(WrongClock, TokensThatAreAheadOfTheTimeRiseAtAJoinWithoutAndAtARestoreAfterThat) {
  SimCluster cluster;
  cluster['A'].StepWallClock(kMonth);
  RestoreAll(cluster, Restore(cluster['A'].disk().synced()));
  cluster['A'].SetWallClockRight();
  const Records backup = Restore(cluster['B'].disk().synced(), /*backup_id=*/8);
  const uint64_t first_token = LatestToken(cluster);
  cluster.Crash("A");
  for (int i = 0; i < 3; ++i) {
    cluster.Crash("BC");
    cluster.Start("BC");
    cluster.RunFor(4 * kTimeout);
  }

  Wipe(cluster, "BC");
  cluster.Start("AC");
  StartWithout(cluster, 'B', "C");
  AwaitVoter(cluster, 'B');
  cluster.RunUntil([&] { return cluster['A'].control().core().status().epoch.has_value(); });

  RestoreAll(cluster, backup);

  // They have got no further ahead.
  EXPECT_LT(LatestToken(cluster), first_token + Duration(1h).count());
}

// C is reverted to before it took a message, out of everyone's hearing, and takes another in the same place.
void RevertC(SimCluster& cluster) {
  cluster.Crash("C");
  cluster['C'].PrepareForSnapshot();
  cluster.Start("C");
  cluster.RunUntilReady();
  cluster.Await(cluster.Broadcast('C', "before"));
  cluster['C'].TakeSnapshot();
  cluster.Await(cluster.Broadcast('C', "forgotten"));
  cluster.RunFor(kTimeout);
  cluster.Cut("C", "AB");
  cluster.RunFor(10ms);
  cluster['C'].RevertToSnapshot();
  cluster.Broadcast('C', "in its place");
}

TEST(RevertedMachine, BecomesALearnerHoweverLongItRunsUnheardAndWhoeverSpeaksFirst) {
  for (const Duration unheard : {Duration(1ms), Duration(10s)}) {
    for (const bool hears_first : {false, true}) {
      SimCluster cluster;
      RevertC(cluster);
      cluster.RunFor(unheard);
      const int boots = cluster['C'].boots();

      cluster.Heal();
      const SlotSet reverted = SimCluster::Members("C");
      const SlotSet rest = SimCluster::Members("AB");
      cluster.nodes().network().CutOneWay(hears_first ? reverted : rest, hears_first ? rest : reverted);
      cluster.RunFor(kTimeout);
      if (hears_first) {
        EXPECT_GT(cluster['C'].boots(), boots);
      } else {
        EXPECT_EQ(cluster['A'].replicate().core().status().members[Slot(3)].state, core::MemberStatus::State::kUnheard);
      }
      cluster.Heal();
      cluster.RunUntil([&] { return cluster['C'].boots() > boots; });
      cluster.RunUntilReady();

      EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("before", "forgotten"));
    }
  }
}

TEST(SecondProcess, UnsettlesNobodyAndTakesOverOnlyOnceTheFirstIsGone) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('C', "hello"));
  const Watcher& watcher = cluster.Watch('A');
  cluster.RunUntil([&] { return watcher.current().ts != 0; });
  cluster.RunFor(4 * kTimeout);
  const size_t epochs = watcher.log().shown.size();

  Node& second = cluster.nodes().AddRival(cluster['C'].slot());
  second.Start();
  cluster.RunFor(20 * kTimeout);

  EXPECT_EQ(watcher.log().shown.size(), epochs);
  EXPECT_EQ(cluster['C'].boots(), 1);
  EXPECT_THAT(std::optional(second.replicate().core().ready()), StatusIs(StatusCode::kUnavailable, "another process"));

  cluster.Crash("C");
  cluster.RunUntil([&] { return second.IsVoter(); });
}

core::BroadcastStatus StatusOf(SimCluster& cluster, char node) { return cluster[node].replicate().core().status(); }

TEST(Ready, IsNotSaidByANodeThatHasJustStartedAndReachesNobody) {
  SimCluster cluster;
  cluster.Crash("C");
  cluster.Await(cluster.Broadcast('A', "missed"));
  cluster.Cut("C", "AB");
  cluster.Start("C");
  cluster.RunFor(kTimeout / 10);

  EXPECT_FALSE(StatusOf(cluster, 'C').ready.ok());
  EXPECT_TRUE(StatusOf(cluster, 'C').members[Slot(3)].lag_unknown);

  cluster.Heal();
  cluster.RunUntil([&] { return StatusOf(cluster, 'C').ready.ok(); });
  EXPECT_TRUE(cluster.HasDeliveredAny('C'));
  EXPECT_FALSE(StatusOf(cluster, 'C').members[Slot(3)].lag_unknown);
}

TEST(Ready, IsNotSaidWhileOnlyTheControlLaneStillLearns) {
  SimCluster cluster;
  cluster.Crash("C");
  Wipe(cluster, "B");
  StartWithout(cluster, 'B', "C");
  cluster.RunUntil([&] { return cluster['B'].ready(); });
  cluster.RunFor(kTimeout);

  EXPECT_THAT(std::optional(StatusOf(cluster, 'B').ready), StatusIs(StatusCode::kUnavailable, "waits a minute"));
  EXPECT_THAT(std::optional(StatusOf(cluster, 'A').ready), StatusIs(StatusCode::kUnavailable, "elections"));
  for (const char node : {'A', 'B'}) {
    EXPECT_EQ(StatusOf(cluster, node).members[Slot(2)].state, core::MemberStatus::State::kLearner);
  }
}

TEST(Replacing, AMemberAgainAndAgainMakesNoRecordGrow) {
  SimCluster cluster;
  const auto replace_c = [&](int times) {
    for (; times > 0; --times) {
      Wipe(cluster, "C");
      cluster.Start("C");
      cluster.RunUntilReady();
    }
    const std::string key = core::keys::Of(core::keys::Kind::kRoster, core::Lane::kReplicate);
    return cluster['A'].disk().synced().Read<internal::RosterRecord>(key).ByteSizeLong();
  };

  const size_t at_first = replace_c(1);

  // Its counters take a byte more each.
  EXPECT_LE(replace_c(20), at_first + 4);
}

}  // namespace
}  // namespace epochcast::sim
