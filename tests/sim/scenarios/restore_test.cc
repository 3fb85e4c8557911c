// Clusters that are rebuilt from a backup.
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/logs/origins.h"
#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/reading/cursor.h"
#include "core/limits.h"
#include "core/storage/salvage.h"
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
  // As a write, so that the audit of deliveries counts these copies too.
  core::Write write;
  for (const auto& [key, value] : backup.values()) write.Put(key, value);
  for (Node& node : cluster.nodes()) {
    node.ReplaceStore();
    node.disk().Submit(core::Lane::kReplicate, write);
    node.disk().Crash(Disk::Unsynced::kKept);
  }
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

internal::LogRecord LogOf(const Records& store, core::Position position) {
  return store.Read<internal::LogRecord>(core::keys::Of(core::keys::Kind::kLog, position.origin.value()));
}

std::string ReceiptOf(const Records& store, core::Position position) {
  const auto founding =
      store.Read<internal::Founding>(core::keys::Of(core::keys::Kind::kFounding, core::Lane::kReplicate));
  return core::CompleteStem(core::ReceiptStem(core::ClusterId(founding.cluster_id()), position.origin), position.seq);
}

std::string RaiseFence(SimCluster& cluster, char node, uint64_t token) {
  return cluster.Await(cluster.Send(node, core::ChangeTable{internal::Command::VERB_RAISE_FENCE, "job", token})).fence;
}

// Adds a batch that the node has synced, and knows nothing else of.
void Hold(Records& store, core::OriginId origin, const std::string& payload, const core::Frontier& dependencies) {
  const core::Config config;
  const core::WriteSequence writes;
  core::Logs logs(config, store, writes);
  std::string body;
  core::AppendPayload(payload, body);
  core::BatchBuilder builder;
  builder.Add({}, 1, body);
  core::Write write;
  logs.Append(builder.Seal(origin, logs[origin].tip, dependencies, {}), write);
  logs.Record(/*deliveries_wanted=*/true, write);
  store.Apply(write);
}

TEST(RestoreFromAStoppedNode, KeepsAnAcknowledgedMessageThatHasNoPlaceYet) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "one"));
  const std::string cursor = cluster.ReadFrom('A', "start").cursor;
  const core::Position two = cluster.Await(cluster.Broadcast('A', "two", "key")).acknowledged.at(0);
  cluster.RunUntil([&] { return !cluster['A'].disk().busy(core::Lane::kReplicate); });
  const Records store = cluster['A'].disk().synced();
  ASSERT_LT(LogOf(Restore(store), two).tip().seq(), two.seq.value());

  RestoreAll(cluster, RestoreFromStopped(store));

  cluster.Await(cluster.Broadcast('B', "two", "key"));
  EXPECT_EQ(cluster.Await(cluster.Publish('B', "three", {.after = {ReceiptOf(store, two)}})).status, absl::OkStatus());
  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("one", "two", "three"));
  EXPECT_THAT(cluster.ReadFrom('C', cursor).payloads, ElementsAre("two", "three"));
}

TEST(RestoreFromAStoppedNode, KeepsWhatALoneMemberHadAcceptedAndNotRecordedAsDecided) {
  SimCluster cluster({.nodes = 1});
  const std::string fence = RaiseFence(cluster, 'A', 1);
  const Reply& fenced = cluster.Await(cluster.Publish('A', "fenced", {.ordered = true, .fence = fence}));
  const Records store = cluster['A'].disk().synced();
  ASSERT_LT(LogOf(Restore(store), fenced.acknowledged.at(0)).tip().seq(), fenced.acknowledged.at(0).seq.value());

  cluster['A'].ReplaceStore(RestoreFromStopped(store));
  cluster.RunFor(kTimeout);
  cluster.Start("A");
  cluster.RunUntilReady();

  const Reply& read = cluster.ReadFrom('A', "start");
  EXPECT_THAT(read.payloads, ElementsAre("fenced"));
  EXPECT_EQ(read.indexes, fenced.indexes);
}

TEST(RestoreFromAStoppedNode, KeepsNoFencedMessageOrCommandWithoutItsVerdictAndNothingThatFollowsIt) {
  SimCluster cluster;
  const std::string fence = RaiseFence(cluster, 'A', 1);
  cluster.Await(cluster.Publish('A', "in time", {.fence = fence}));
  cluster.RunFor(kTimeout);
  const core::OriginId origin(core::LoadNumber(cluster['A'].disk().synced(), core::keys::Kind::kOwnOrigin));
  cluster.Send('A', core::ChangeTable{internal::Command::VERB_RAISE_FENCE, "other", 1});
  cluster.RunUntil([&] { return LogOf(cluster['A'].disk().Snapshot(), {origin}).tip().seq() == 3; });
  cluster.Cut("A", "BC");
  cluster.RunFor(5ms);
  for (const std::string payload : {"unfenced", "late", "after the late one"}) {
    cluster.Publish('A', payload, {.fence = payload == "late" ? fence : ""});
    cluster.RunFor(5ms);
  }
  RaiseFence(cluster, 'B', 2);
  const Records store = cluster['A'].disk().synced();
  EXPECT_EQ(core::SalvageFrom(store).left_out, 2);
  cluster.Crash("ABC");
  cluster.Heal();

  RestoreAll(cluster, RestoreFromStopped(store));

  EXPECT_THAT(cluster.ReadFrom('B', "start").payloads, ElementsAre("in time", "unfenced"));
  EXPECT_THAT(cluster.Delivered('C'), ElementsAre("in time", "unfenced"));
  // The log is the marker, "in time", the command, "unfenced" and "late".
  const auto naming = [&](uint64_t seq) {
    return *cluster.Await(cluster.Publish('B', "reply", {.after = {ReceiptOf(store, {origin, core::Seq(seq)})}}))
                .status;
  };
  EXPECT_EQ(naming(4), absl::OkStatus());
  EXPECT_THAT(naming(5), StatusIs(StatusCode::kDataLoss, "backup"));

  cluster['C'].ReplaceStore();
  cluster.Start("C");
  cluster.RunUntilReady();
  for (const char node : {'B', 'C'}) {
    EXPECT_THAT(cluster.Await(cluster.Send(node, core::ListFences{})).fences,
                ElementsAre(testing::Field(&core::FenceInfo::index, core::Index(1))));
  }
}

TEST(RestoreFromAStoppedNode, TrustsNoEntryThatTheOthersMayHaveOverruled) {
  SimCluster cluster;
  const std::string fence = RaiseFence(cluster, 'A', 1);
  cluster.RunFor(kTimeout);
  Node& leader = cluster.nodes()[cluster['A'].replicate().core().status().order.leader];
  const char name = leader.name().front();
  cluster.Publish(name, "late", {.fence = fence});
  cluster.RunUntil([&] {
    const auto accepted =
        leader.disk().synced().Read<internal::AcceptedRecord>(core::keys::Of(core::keys::Kind::kAccepted));
    return !accepted.tail().empty() && accepted.tail().rbegin()->end().index() == 2;
  });

  RestoreAll(cluster, RestoreFromStopped(leader.disk().synced()));

  EXPECT_THAT(cluster.ReadFrom('B', "start").payloads, testing::IsEmpty());
}

TEST(RestoreFromAStoppedNode, LeavesOutAMessageThatFollowsOneItLacks) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "old"));
  cluster.RunUntilQuiet();
  Records store = cluster['A'].disk().synced();
  const core::OriginId x(core::kFormat2OriginBit + 1);
  Hold(store, x, "question", {});
  Hold(store, x + 1, "answer", core::Frontier({{x, core::Seq(1)}}));
  Hold(store, x + 1, "answer to a lost question", core::Frontier({{x, core::Seq(2)}}));
  Hold(store, x + 1, "sequel", {});
  EXPECT_EQ(core::SalvageFrom(store).left_out, 2);

  RestoreAll(cluster, RestoreFromStopped(store));

  EXPECT_THAT(cluster.ReadFrom('B', "start").payloads, ElementsAre("old", "question", "answer"));
}

TEST(Retention, DropsMessagesOfFormatOneStepByStepOnANodeThatOnlyCopiedThem) {
  constexpr size_t kLimit = 20;
  SimCluster cluster({.config = {.retain_bytes = kLimit * core::kKiB}});
  Records store = cluster['A'].disk().synced();
  std::vector<std::string> payloads;
  core::Frontier before;
  for (size_t number = 0; number < 5 * kLimit; ++number) {
    const core::OriginId origin(1 + number % 2);
    // With its overhead, each batch counts as 1 KiB.
    payloads.emplace_back(std::to_string(number)).resize(828, '.');
    Hold(store, origin, payloads.back(), before);
    before.Advance(core::Position{origin, before[origin] + 1});
  }

  RestoreAll(cluster, RestoreFromStopped(store));
  cluster.RunFor(2s);

  const std::vector<std::string>& kept = cluster.ReadFrom('B', "start").payloads;
  ASSERT_THAT(kept, testing::SizeIs(testing::AllOf(testing::Ge(kLimit), testing::Le(kLimit + 2))));
  EXPECT_TRUE(std::equal(kept.rbegin(), kept.rend(), payloads.rbegin()));
}

}  // namespace
}  // namespace epochcast::sim
