// The recipes of docs/recovery.md that lose a majority, and a member that is started twice.

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>

#include "gmock/gmock.h"
#include "tests/process/harness/election.h"

namespace epochcast::process {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// n1 misses a message, and then n2 and n3 start on empty directories. Their disks are kept under their names.
void LoseTheMajority(Cluster& cluster) {
  Must(cluster["n1"].NewClient().Broadcast("on all"));
  Must(cluster["n1"].Read());
  cluster["n1"].Kill();
  Must(cluster["n2"].NewClient().Broadcast("not on n1"));
  for (Node* node : cluster.Without(cluster["n1"])) {
    node->Kill();
    std::filesystem::copy(node->disk().directory(), cluster.PathOf(node->name() + "-disk"),
                          std::filesystem::copy_options::recursive);
    node->Wipe();
  }
  for (Node* node : cluster.nodes()) node->Start();
  cluster["n1"].AwaitRefusal("n2, n3 have lost their stores");
  cluster["n2"].AwaitRefusal("--join-without n3");
}

TEST(LostMajority, NothingIsLostIfTheDisksComeBack) {
  Cluster cluster;
  LoseTheMajority(cluster);

  for (Node* node : cluster.Without(cluster["n1"])) node->Wipe(cluster.PathOf(node->name() + "-disk"));
  cluster.StartAll();

  for (Node* node : cluster.nodes()) EXPECT_THAT(Must(node->Read()), ElementsAre("on all", "not on n1"));
}

TEST(LostMajority, TheSurvivorsMessagesAreServedOnTheOperatorsWord) {
  Cluster cluster;
  LoseTheMajority(cluster);

  cluster["n2"].Kill();
  cluster["n2"].SetFlag("--join-without", "n3");
  cluster["n2"].Start();

  Must(cluster["n1"].NewClient().Broadcast("afterwards"));
  EXPECT_THAT(Must(cluster["n1"].Read()), ElementsAre("on all", "afterwards"));
  cluster["n2"].AwaitRefusal("waits a minute");
}

// Leads `node` straight to these members, past any cut, and to no others.
void RouteTo(Node& node, Cluster& cluster, const Nodes& reached) {
  static const Port nowhere;
  std::string members = node.name() + "=" + node.peer_port().address();
  for (const Node* peer : cluster.Without(cluster[node.name()])) {
    const bool reaches = std::ranges::find(reached, peer) != reached.end();
    members += "," + peer->name() + "=" + (reaches ? peer->peer_port() : nowhere).address();
  }
  node.SetFlag("--members", members);
}

Path NewDirectory(const Cluster& cluster) {
  std::filesystem::create_directory(cluster.PathOf("second"));
  return cluster.PathOf("second");
}

void ExpectToGiveUp(Node& second) {
  EXPECT_EQ(second.process().AwaitExit(), 1);
  EXPECT_THAT(second.process().output(), HasSubstr("another process is connected under that name"));
}

TEST(SecondProcess, ExitsAndTheFirstKeepsItsEpoch) {
  Cluster cluster;
  Election election(cluster, {});
  const Epoch epoch = election.AwaitHolder();
  Node second(epoch.leader, NewDirectory(cluster), {});
  RouteTo(second, cluster, cluster.nodes());

  second.Start();

  ExpectToGiveUp(second);
  Must(cluster[epoch.leader].NewClient().Broadcast("hello"));
  EXPECT_EQ(election.AwaitHolder().ts, epoch.ts);
}

TEST(SecondProcess, OnACopyOfTheDataExitsBeforeItCanPassForARestart) {
  Cluster cluster({.lease = 5s});
  Node second("n3", NewDirectory(cluster), {});
  cluster["n3"].process().Freeze();
  second.Wipe(cluster["n3"].disk().directory());
  cluster["n3"].process().Thaw();
  RouteTo(second, cluster, cluster.nodes());

  second.Start();

  ExpectToGiveUp(second);
  Must(cluster["n3"].NewClient().Broadcast("hello"));
  EXPECT_THAT(cluster["n3"].process().output(), Not(HasSubstr("learner")));
}

TEST(SecondProcess, GivesTheLinkBackThatItTookWhileTheFirstWasCutOff) {
  Cluster cluster;
  Node second("n3", NewDirectory(cluster), {});
  RouteTo(second, cluster, {&cluster["n1"]});
  cluster.Cut(cluster["n1"], cluster["n3"]);
  second.Start();
  Await("n1 hears the second process", [&] {
    const std::optional<NodeStatus> status = cluster["n1"].Status();
    return status && status->members.at(2).state == MemberState::kLearner;
  });

  cluster.Heal();

  cluster.AwaitLinks();
  cluster["n2"].Kill();
  Must(cluster["n3"].NewClient().Broadcast("hello"));
  second.Kill();
}

TEST(SecondProcess, IsNotWhatARestartIsTakenForWhileItsOldLinkIsOpen) {
  Cluster cluster({.lease = 3s});
  Node second("n3", NewDirectory(cluster), {});
  RouteTo(second, cluster, cluster.nodes());
  second.Start();
  ExpectToGiveUp(second);

  cluster.Isolate(cluster["n3"]);
  cluster["n3"].Kill();
  RouteTo(cluster["n3"], cluster, cluster.nodes());
  cluster["n3"].Start();

  cluster["n3"].AwaitReady();
  EXPECT_THAT(cluster["n3"].process().output(), Not(HasSubstr("another process")));
}

}  // namespace
}  // namespace epochcast::process
