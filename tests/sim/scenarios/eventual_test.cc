// The eventual sequence, on members A to D.
#include <algorithm>
#include <map>

#include "core/coverage.h"
#include "core/storage/records.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/scenarios/sim_cluster.h"

namespace epochcast::sim {
namespace {

using ::testing::ElementsAre;
using Timestamps = std::vector<uint64_t>;

class FourMembers : public SimCluster {
 public:
  explicit FourMembers(uint64_t seed = 1) : SimCluster({.nodes = 4}, seed) {
    for (const char name : {'A', 'B', 'C', 'D'}) watchers_[name] = &Watch(name, {.eventual = true});
    RunUntil([&] { return AgreeOn('D', "ABCD"); });
    RunFor(2 * kTimeout);
  }

  uint64_t Ts(char node) { return watchers_[node]->current().ts; }

  bool AgreeOn(char leader, std::string_view names) {
    return std::ranges::all_of(names, [&](char name) {
      return watchers_[name]->current().leader == std::string(1, leader) && Ts(name) == Ts(names[0]);
    });
  }

  // Every epoch that the node has started.
  Timestamps Started(char node) {
    Timestamps started;
    for (const checkers::Shown& shown : watchers_[node]->log().shown) {
      if (shown.ts != 0 && (started.empty() || started.back() != shown.ts)) started.push_back(shown.ts);
    }
    return started;
  }

  bool NothingChangesFor(Duration span) {
    const auto all = [&] { return std::vector{Started('A'), Started('B'), Started('C'), Started('D')}; };
    const auto before = all();
    RunFor(span);
    return all() == before;
  }

  uint64_t StoredTs(char node) {
    return core::LoadNumber((*this)[node].disk().synced(), core::keys::Kind::kEventualTs);
  }

 private:
  std::map<char, Watcher*> watchers_;
};

auto Refusals() { return core::rare_path_counts[static_cast<size_t>(core::RarePath::kEventualLeaderJumped)]; }

TEST(Eventual, WithoutFaultsThereIsOneEpochUnderTheHighestSlot) {
  const auto refusals = Refusals();
  FourMembers cluster;
  cluster.RunFor(20 * kTimeout);

  for (const char node : {'A', 'B', 'C', 'D'}) EXPECT_THAT(cluster.Started(node), ElementsAre(4));
  EXPECT_EQ(Refusals(), refusals);
}

TEST(Eventual, EachCrashHandsOverToTheNextSlot) {
  FourMembers cluster;

  cluster.Crash("D");
  cluster.RunUntil([&] { return cluster.AgreeOn('C', "ABC"); }, 8 * kTimeout);
  const uint64_t under_c = cluster.Ts('A');
  EXPECT_TRUE(cluster.NothingChangesFor(10 * kTimeout));

  cluster.Crash("C");
  cluster.RunUntil([&] { return cluster.AgreeOn('B', "AB"); }, 8 * kTimeout);
  const uint64_t under_b = cluster.Ts('A');

  EXPECT_THAT(cluster.Started('A'), ElementsAre(4, under_c, under_b));
  EXPECT_EQ(under_c % 4, 3);
  EXPECT_EQ(under_b % 4, 2);
}

// The cluster checks E1 itself.
TEST(Eventual, HeavyLossBringsDisagreementButNoTimestampFalls) {
  int disagreeing_seeds = 0;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    FourMembers cluster(seed);
    cluster.SetWeather({.loss = 0.6});
    disagreeing_seeds += cluster.world().RunUntil([&] { return !cluster.AgreeOn('D', "ABCD"); }, 10s);
    cluster.RunFor(5s);

    cluster.Heal();
    cluster.RunUntil([&] { return cluster.AgreeOn('D', "ABCD"); });
  }
  EXPECT_GT(disagreeing_seeds, 0);
}

TEST(Eventual, ASettledClusterSendsAtASteadyRateAndWritesNothing) {
  FourMembers cluster;
  cluster.RunFor(5s);
  double bytes = 0;
  cluster.nodes().control_tap = [&](Slot, Slot, const auto& message) { bytes += message.ByteSizeLong(); };
  cluster.nodes().replicate_tap = [&](Slot, Slot, const auto& message) { bytes += message.ByteSizeLong(); };
  const auto traffic = [&] {
    bytes = 0;
    cluster.RunFor(5s);
    return bytes;
  };
  const auto writes = [&] {
    return cluster['D'].disk().writes(core::Lane::kControl) + cluster['D'].disk().writes(core::Lane::kReplicate);
  };
  const size_t writes_before = writes();

  const double early = traffic();
  cluster.RunFor(120s);

  EXPECT_NEAR(traffic(), early, early / 20);
  EXPECT_EQ(writes(), writes_before);
}

TEST(Eventual, AHealedSplitEndsInOneHigherEpoch) {
  FourMembers cluster;
  cluster.Cut("AB", "CD");
  cluster.Cut("C", "D");
  cluster.RunUntil(
      [&] { return cluster.AgreeOn('B', "AB") && cluster.AgreeOn('C', "C") && cluster.AgreeOn('D', "D"); });
  const uint64_t highest = std::max({cluster.Ts('B'), cluster.Ts('C'), cluster.Ts('D')});

  cluster.Heal();
  cluster.RunUntil([&] { return cluster.AgreeOn('D', "ABCD"); }, 8 * kTimeout);

  EXPECT_GT(cluster.Ts('A'), highest);
  EXPECT_TRUE(cluster.NothingChangesFor(10 * kTimeout));
}

TEST(Eventual, AHigherReportDrawsOneOfferAboveIt) {
  FourMembers cluster;
  cluster.Crash("A");
  Records records = cluster['A'].disk().synced();
  core::Write write;
  core::PutNumber(core::keys::Kind::kEventualTs, 100, write);
  records.Apply(write);
  cluster['A'].disk().Replace(records);
  cluster.Start("A");
  cluster.RunUntil([&] { return cluster.StoredTs('D') > 100; });
  // Until it can start the new epoch, A repeats its report with every heartbeat.
  cluster['A'].disk().Stall(kTimeout / 2);
  cluster.RunFor(10 * kTimeout);

  EXPECT_THAT(cluster.Started('D'), ElementsAre(4, 116));
  EXPECT_TRUE(cluster.AgreeOn('D', "ABCD"));
}

TEST(Eventual, OneCutLinkDoesNotMakeTimestampsClimb) {
  for (const char* cut_from_d : {"A", "C"}) {
    SCOPED_TRACE(cut_from_d);
    FourMembers cluster;
    cluster.Cut(cut_from_d, "D");
    cluster.RunFor(8 * kTimeout);
    EXPECT_TRUE(cluster.NothingChangesFor(40 * kTimeout));

    cluster.Heal();
    cluster.RunUntil([&] { return cluster.AgreeOn('D', "ABCD"); }, 8 * kTimeout);
  }
}

TEST(Eventual, AnEpochIsWrittenOnceBeforeItIsShown) {
  FourMembers cluster;
  Disk& disk = cluster['A'].disk();
  const size_t puts = disk.puts(core::keys::Kind::kEventualTs);
  cluster.Crash("D");
  cluster.RunFor(kTimeout / 2);
  disk.Stall(kTimeout);
  cluster.RunUntil([&] { return cluster.AgreeOn('C', "BC"); });
  cluster.RunFor(kTimeout / 5);
  EXPECT_EQ(cluster.Ts('A'), 4);

  cluster.RunUntil([&] { return cluster.AgreeOn('C', "ABC"); });
  EXPECT_EQ(cluster.StoredTs('A'), cluster.Ts('A'));
  cluster.RunFor(10 * kTimeout);
  EXPECT_EQ(disk.puts(core::keys::Kind::kEventualTs), puts + 1);
}

TEST(Eventual, DyingDuringTheWriteShowsNothing) {
  FourMembers cluster;
  cluster.Crash("D");
  cluster.RunFor(kTimeout / 2);
  cluster['A'].disk().Stall(kTimeout);
  cluster.RunUntil([&] { return core::LoadNumber(cluster['A'].disk().reader(), core::keys::Kind::kEventualTs) > 4; });
  cluster.RunFor(10ms);

  cluster.Crash("A");
  cluster.RunFor(kTimeout);

  EXPECT_THAT(cluster.Started('A'), ElementsAre(4));
  EXPECT_EQ(cluster.StoredTs('A'), 4);
}

TEST(Eventual, ARestartedFollowerKeepsItsEpoch) {
  FourMembers cluster;
  cluster.Crash("A");
  cluster.Start("A");
  cluster.RunFor(10 * kTimeout);

  EXPECT_TRUE(cluster.AgreeOn('D', "ABCD"));
  EXPECT_THAT(cluster.Started('A'), ElementsAre(4));
}

TEST(Eventual, ARestartedLeaderNeverEntersATimestampTwice) {
  FourMembers cluster;
  for (int restart = 0; restart < 3; ++restart) {
    cluster.Crash("D");
    cluster.Start("D");
    cluster.RunFor(4 * kTimeout);
  }
  EXPECT_THAT(cluster.Started('D'), ElementsAre(4, 20, 36, 52));
}

}  // namespace
}  // namespace epochcast::sim
