// Disks that stall, fail, fill, lose power, are wiped or go back in time.

#include <random>

#include "gmock/gmock.h"
#include "tests/process/harness/election.h"
#include "tests/process/harness/workload.h"

namespace epochcast::process {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint64_t kMiB = uint64_t{1} << 20;

TEST(StalledDisk, TheOthersGoOnAndItsClientsMove) {
  Cluster cluster;
  Election election(cluster, {.name = "jobs", .roaming = true});
  Workload workload(cluster);
  const Epoch first = election.AwaitHolder();
  Node& sick = *cluster.Without(cluster[first.leader]).back();

  sick.disk().StallSyncs();

  sick.AwaitRefusal("stalled");
  workload.AwaitProgress();
  election.HolderOf(first).Stop();
  election.AwaitSuccessor(first, cluster.Without(sick));

  sick.disk().Heal();
  sick.AwaitReady();
  workload.Finish();
}

TEST(StalledDisk, NothingIsAcknowledgedUntilAMajorityHasSynced) {
  Cluster cluster;
  std::atomic<bool> acknowledged = false;
  Client client = cluster["n1"].NewClient();
  Must(client.Broadcast("first"));
  for (Node* node : cluster.Without(cluster["n1"])) node->disk().StallSyncs();

  Must(client.BroadcastAsync("second", {}, [&](const auto& receipt) { acknowledged = receipt.ok(); }));
  cluster["n1"].AwaitRefusal("no majority");
  EXPECT_FALSE(acknowledged);

  cluster["n2"].disk().Heal();
  Must(client.Flush());
  EXPECT_THAT(Must(cluster["n2"].Read()), ElementsAre("first", "second"));
}

TEST(FailingDisk, ANodeStopsAfterAFailedSyncAndNothingIsLost) {
  Cluster cluster;
  Workload workload(cluster);
  Node& sick = cluster["n1"];

  sick.disk().FailSyncs();

  EXPECT_EQ(sick.process().AwaitExit(), 1);
  EXPECT_THAT(sick.process().output(), HasSubstr("Input/output error"));
  workload.AwaitProgress();
  EXPECT_GT(sick.LosePower(), 0);
  cluster.StartAll();
  workload.Finish();
}

TEST(PowerLoss, AllNodesLoseWhatTheyHadNotSynced) {
  Cluster cluster;
  Workload workload(cluster);

  for (Node* node : cluster.nodes()) node->disk().StallSyncs();
  for (Node* node : cluster.nodes()) Await("a write waits for its sync", [&] { return node->disk().has_stalled(); });
  for (Node* node : cluster.nodes()) node->Kill();
  for (Node* node : cluster.nodes()) EXPECT_GT(node->LosePower(), 0);

  cluster.StartAll();
  workload.AwaitProgress();
  workload.Finish();
}

TEST(PowerLoss, ATornLastWriteIsNoDamage) {
  Cluster cluster;
  Workload workload(cluster, {.pause = 10ms});
  std::mt19937_64 random(16);
  const auto some = [&](uint64_t unsynced) { return random() % unsynced; };
  uint64_t lost = 0;

  for (int round = 0; round < 4; ++round) {
    for (Node* node : cluster.nodes()) node->disk().SlowSyncs(20ms);
    workload.AwaitProgress();
    for (Node* node : cluster.nodes()) node->process().Freeze();
    for (Node* node : cluster.nodes()) lost += node->LosePower(some);
    cluster.StartAll();
    for (Node* node : cluster.nodes()) EXPECT_THAT(node->process().output(), Not(HasSubstr("learner")));
  }
  EXPECT_GT(lost, 0) << "no write was torn";
  workload.Finish();
}

TEST(WipedDisk, AMemberRejoinsByItselfAndReusesNoIdentityOrToken) {
  Cluster cluster;
  Election election(cluster, {});
  const Epoch first = election.AwaitHolder();
  Node& wiped = cluster[first.leader];
  const Receipt before = Must(wiped.NewClient().Broadcast("before"));

  wiped.Wipe();
  cluster.StartAll();

  const Receipt after = Must(wiped.NewClient().Broadcast("after", {.after = {before.Text()}}));
  EXPECT_NE(std::pair(after.origin, after.seq), std::pair(before.origin, before.seq));
  EXPECT_THAT(Must(wiped.Read()), ElementsAre("before", "after"));

  // Without it, the next election and this broadcast would have no majority.
  const Epoch second = election.AwaitSuccessor(first);
  Node& lost = second.leader == wiped.name() ? *cluster.Without(wiped).front() : cluster[second.leader];
  lost.Kill();
  election.AwaitSuccessor(&lost == &cluster[second.leader] ? second : first, cluster.Without(lost));
  Must(wiped.NewClient().Broadcast("it counts"));
}

TEST(WipedDisk, AllThreeInTurnUnderLoadLoseNoMessageAndRepeatNoToken) {
  Cluster cluster;
  Election own(cluster, {});
  Election named(cluster, {.name = "jobs"});
  Workload workload(cluster);

  for (const char* name : {"n3", "n2", "n1"}) {
    const Epoch own_before = own.AwaitHolder();
    const Epoch named_before = named.AwaitHolder();
    cluster[name].Wipe();
    cluster.StartAll();
    if (own_before.leader == name) own.AwaitSuccessor(own_before);
    if (named_before.leader == name) named.AwaitSuccessor(named_before);
    workload.AwaitProgress();
  }

  // No disk is left that saw the first tokens handed out.
  const Epoch last = named.AwaitHolder();
  named.HolderOf(last).Stop();
  named.AwaitSuccessor(last);
  workload.Finish();
}

TEST(WipedDisk, AnEmptyMemberMakesNoMajorityWithOneThatMissedAMessage) {
  Cluster cluster;
  cluster["n2"].Kill();
  Must(cluster["n1"].NewClient().Broadcast("on n1 and n3"));
  cluster["n1"].Kill();
  cluster["n3"].Wipe();

  cluster["n2"].Start();
  cluster["n3"].Start();

  cluster["n3"].AwaitRefusal("--join-without");
  cluster["n2"].AwaitRefusal("no majority");
  EXPECT_TRUE(absl::IsUnavailable(cluster["n2"].Read("start", 500ms).status()));
  cluster.StartAll();
  for (Node* node : cluster.nodes()) EXPECT_THAT(Must(node->Read()), ElementsAre("on n1 and n3"));
}

// Leaves n2 as it was, n1 gone for good, and n3 starting empty without it.
void JoinWithoutN1(Cluster& cluster) {
  cluster["n1"].Kill();
  cluster["n3"].Wipe();
  cluster["n3"].SetFlag("--join-without", "n1");
  cluster["n3"].Start();
}

TEST(JoinWithout, AnEmptyMemberCountsForBroadcastAtOnce) {
  Cluster cluster;
  Client client = cluster["n2"].NewClient();
  Must(client.Broadcast("before"));

  JoinWithoutN1(cluster);

  Must(client.Broadcast("after"));
  EXPECT_THAT(Must(cluster["n3"].Read()), ElementsAre("before", "after"));
}

TEST(SlowJoinWithout, AnEmptyMemberVotesOnlyOnceTheLongestPossibleLeaseIsOver) {
  Cluster cluster;
  Election election(cluster, {});
  const Epoch first = election.AwaitHolder();
  const auto began = Now();

  JoinWithoutN1(cluster);

  const auto elected = [&] { return election.ShownOn(cluster["n2"]).ts > first.ts; };
  Await("there is a new leader", elected, Where::current(), 60s + kPatience);
  EXPECT_GE(Now() - began, 60s);
}

TEST(Snapshot, OneThatIsPutBackVotesOnlyOnceItHasCopiedWhatItForgot) {
  Cluster cluster;
  Election election(cluster, {});
  Node& node = cluster["n3"];
  const Receipt old = Must(node.NewClient().Broadcast("in the snapshot"));
  node.process().Freeze();
  std::filesystem::copy(node.disk().directory(), cluster.PathOf("snapshot"), std::filesystem::copy_options::recursive);
  node.process().Thaw();
  cluster["n2"].Kill();
  const Receipt forgotten = Must(node.NewClient().Broadcast("on n1 and n3", {.after = {old.Text()}}));
  // To catch up, n1 must hear from n3, and so also hears how far the store of n3 has come.
  Must(cluster["n1"].Read());

  node.Wipe(cluster.PathOf("snapshot"));
  node.Start();

  node.AwaitRefusal("learner");
  cluster.StartAll();
  Must(node.NewClient().Broadcast("new", {.after = {forgotten.Text()}}));
  for (Node* each : cluster.nodes())
    EXPECT_THAT(Must(each->Read()), ElementsAre("in the snapshot", "on n1 and n3", "new"));
  election.AwaitHolder();
}

void AwaitState(Node& node, MemberState state, Where where = Where::current()) {
  const auto is_so = [&](const MemberStatus& member) { return member.name == node.name() && member.state == state; };
  Await(
      node.name() + " shows its disk's state",
      [&] { return std::ranges::any_of(node.Status().value_or(NodeStatus()).members, is_so); }, where);
}

TEST(FullDisk, BroadcastsAreRefusedWhileTheRestGoesOnAndResumeByThemselves) {
  Cluster cluster;
  Client client = cluster.ClientOf(cluster.nodes());
  Must(client.Broadcast("to be trimmed"));
  const std::string cursor = client.Subscribe({.from = "now"}).Cursor();
  Must(client.Broadcast("kept"));

  for (Node* node : cluster.nodes()) node->disk().LeaveFree(8 * kMiB);
  for (Node* node : cluster.nodes()) AwaitState(*node, MemberState::kFull);

  const absl::Status refusal = client.Broadcast("refused").status();
  EXPECT_TRUE(absl::IsResourceExhausted(refusal)) << refusal;
  EXPECT_THAT(refusal.ToString(), HasSubstr("disk"));
  EXPECT_THAT(Must(cluster["n1"].Read()), ElementsAre("to be trimmed", "kept"));
  Must(client.Campaign("jobs").WaitUntilElected(absl::FromChrono(kPatience)));
  for (const TrimResult& result : client.Trim(cursor)) Must(result.oldest_cursor);

  for (Node* node : cluster.nodes()) node->disk().Heal();
  for (Node* node : cluster.nodes()) AwaitState(*node, MemberState::kVoter);
  // A node also refuses until it has heard that its peers have room.
  cluster["n1"].AwaitReady();
  Must(client.Broadcast("resumed"));
  for (Node* node : cluster.nodes()) EXPECT_THAT(Must(node->Read()), ElementsAre("kept", "resumed"));
}

TEST(FullDisk, OneFullMemberDoesNotStopTheOtherTwo) {
  Cluster cluster;
  Workload workload(cluster, {.through = cluster.Without(cluster["n1"])});

  cluster["n1"].disk().LeaveFree(8 * kMiB);
  AwaitState(cluster["n1"], MemberState::kFull);

  workload.AwaitProgress();
  cluster["n1"].disk().Heal();
  AwaitState(cluster["n1"], MemberState::kVoter);
  workload.Finish();
}

TEST(FullDisk, OneThatFillsWithoutWarningStopsItsNodeAndNothingIsLost) {
  Cluster cluster;
  Workload workload(cluster);
  Node& full = cluster["n1"];

  full.disk().FailWrites();

  EXPECT_EQ(full.process().AwaitExit(), 1);
  EXPECT_THAT(full.process().output(), HasSubstr("Free some space"));
  workload.AwaitProgress();
  full.disk().Heal();
  cluster.StartAll();
  workload.Finish();
}

}  // namespace
}  // namespace epochcast::process
