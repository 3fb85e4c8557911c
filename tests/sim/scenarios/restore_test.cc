// Clusters that are rebuilt from a backup.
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

void RestoreAll(SimCluster& cluster, const Records& backup) {
  for (Node& node : cluster.nodes()) node.ReplaceStore(backup);
  cluster.RunFor(kTimeout);
  cluster.Start("ABC");
  cluster.RunUntilReady();
}

// Leaves a holder with the longest lease there is, of which the restored cluster knows nothing.
void RestoreUnderAHolder(SimCluster& cluster) {
  const Records backup = Restore(cluster['A'].disk().synced());
  Candidate& holder = cluster.Campaign("A", "job", core::kMaxLease);
  cluster.RunUntil([&] { return holder.token() != 0; });
  holder.Crash();
  RestoreAll(cluster, backup);
}

// The checkers object if its tenure overlaps the old holder's.
void ElectASuccessorThrough(SimCluster& cluster, std::string_view nodes) {
  const Candidate& successor = cluster.Campaign(nodes, "job");
  cluster.RunUntil([&] { return successor.token() != 0; }, core::kMaxLease + 10s);
}

TEST(Restore, KeepsTheBackupRaisesTokensAndRefusesANewerCursor) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "one"));
  const std::string older_cursor = cluster.ReadFrom('A', "start").cursor;
  cluster.Await(cluster.Broadcast('B', "two", "key"));
  cluster.Await(cluster.Send('C', core::CatchUp{}));
  const Records backup = Restore(cluster['C'].disk().synced());

  cluster.Await(cluster.Broadcast('A', "lost"));
  const std::string newer_cursor = cluster.ReadFrom('A', "start").cursor;
  Candidate& candidate = cluster.Campaign("ABC", "job");
  cluster.RunUntil([&] { return candidate.token() != 0; });
  const uint64_t token = candidate.token();

  RestoreAll(cluster, backup);
  cluster.Await(cluster.Broadcast('A', "two", "key"));
  cluster.Await(cluster.Broadcast('A', "three"));

  cluster.RunUntil([&] { return candidate.token() > token; }, core::kMaxLease + 10s);
  EXPECT_THAT(cluster.ReadFrom('B', "start").payloads, ElementsAre("one", "two", "three"));
  EXPECT_THAT(cluster.ReadFrom('B', older_cursor).payloads, ElementsAre("two", "three"));
  EXPECT_THAT(cluster.ReadFrom('B', newer_cursor).status, StatusIs(StatusCode::kDataLoss, "backup"));
}

TEST(Restore, MembersMustAllStartFromTheBackup) {
  SimCluster cluster;
  const Records backup = Restore(cluster['A'].disk().synced());
  for (Node& node : cluster.nodes()) node.ReplaceStore(node.name() == "C" ? Records() : backup);
  cluster.RunFor(kTimeout);
  cluster.Start("ABC");
  cluster.RunFor(10 * kTimeout);

  EXPECT_THAT(cluster.Await(cluster.Broadcast('A', "hello")).status,
              StatusIs(StatusCode::kUnavailable, "same backup as C"));
}

TEST(Restore, ElectsNoClientWhileALeaseOfTheOldClusterMayRun) {
  SimCluster cluster;
  RestoreUnderAHolder(cluster);

  cluster.RunUntil([&] { return cluster['A'].control().core().status().epoch.has_value(); }, kTimeout);
  ElectASuccessorThrough(cluster, "ABC");
}

TEST(Restore, ARestartDoesNotCutTheWaitForOldLeasesShort) {
  SimCluster cluster;
  RestoreUnderAHolder(cluster);

  cluster.Crash("ABC");
  cluster.Start("ABC");

  ElectASuccessorThrough(cluster, "ABC");
}

TEST(Restore, MembersThatAreWipedMeanwhileWaitForOldLeasesToo) {
  SimCluster cluster;
  RestoreUnderAHolder(cluster);

  for (Node& node : cluster.nodes()) {
    node.ReplaceStore();
    node.Start();
    cluster.RunUntilReady();
  }
  cluster.Crash("ABC");
  cluster.Start("ABC");

  ElectASuccessorThrough(cluster, "ABC");
}

TEST(Restore, WaitsForOldLeasesOnlyOnce) {
  SimCluster cluster;
  RestoreUnderAHolder(cluster);
  cluster.RunFor(core::kMaxLease + 2s);

  cluster.Crash("AB");
  cluster['C'].ReplaceStore();
  cluster.Start("ABC");

  for (const std::string node : {"A", "B", "C"}) {
    const Candidate& candidate = cluster.Campaign(node, "through " + node);
    cluster.RunUntil([&] { return candidate.token() != 0; }, 10 * kTimeout);
  }
}

TEST(Restore, TakesABackupThatWasMadeDuringTheWait) {
  SimCluster cluster;
  RestoreUnderAHolder(cluster);

  RestoreAll(cluster, Restore(cluster['A'].disk().synced(), /*backup_id=*/8));

  ElectASuccessorThrough(cluster, "ABC");
}

}  // namespace
}  // namespace epochcast::sim
