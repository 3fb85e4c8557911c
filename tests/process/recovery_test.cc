// The recipes of docs/recovery.md that lose a majority, and a member that is started twice.

#include <filesystem>

#include "gmock/gmock.h"
#include "tests/process/harness/election.h"

namespace epochcast::process {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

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

TEST(SecondProcess, IsRefusedAndTheFirstKeepsItsEpoch) {
  Cluster cluster;
  Election election(cluster, {});
  const Epoch epoch = election.AwaitHolder();
  std::filesystem::create_directory(cluster.PathOf("second"));
  Node second(epoch.leader, cluster.PathOf("second"), {});
  std::string members;
  for (const Node* node : cluster.nodes()) members += node->name() + "=" + node->peer_port().address() + " ";
  second.SetFlag("--members", members);

  second.Start();

  Await("the second process is told", [&] {
    return testing::Value(second.process().output(), HasSubstr("another process is connected under that name"));
  });
  Must(cluster[epoch.leader].NewClient().Broadcast("hello"));
  EXPECT_EQ(election.AwaitHolder().ts, epoch.ts);
}

}  // namespace
}  // namespace epochcast::process
