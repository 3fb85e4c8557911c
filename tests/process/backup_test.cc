// Backup and restore, and what each refuses.

#include "gmock/gmock.h"
#include "tests/process/harness/election.h"

namespace epochcast::process {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

MATCHER_P(Refuses, cause, "exits 1 and says " + testing::PrintToString(cause)) {
  *result_listener << "it exits " << arg.status << " and says " << arg.output;
  return arg.status == 1 && testing::Value(arg.output, HasSubstr(cause));
}

MATCHER(Succeeds, "") {
  *result_listener << "it exits " << arg.status << " and says " << arg.output;
  return arg.status == 0;
}

Outcome Backup(const Node& node, const Path& to, const std::string& timeout = "30s") {
  return RunCommand({TestedBinary(), "backup", to, "--endpoints", node.endpoint(), "--timeout", timeout});
}

Outcome Restore(const Path& backup, const Path& to) {
  return RunCommand({TestedBinary(), "restore", backup, "--data-dir", to});
}

void RestoreNode(Node& node, const Path& backup) {
  node.Wipe();
  ASSERT_THAT(Restore(backup, node.disk().directory()), Succeeds());
}

std::string CursorOfNow(const Node& node) { return node.NewClient().Subscribe({.from = "now"}).Cursor(); }

TEST(Restore, TokensDoNotGoBackAndANewerCursorGetsAnError) {
  Cluster cluster;
  Election own(cluster, {});
  Node& node = cluster["n1"];
  Client client = node.NewClient();
  Must(client.Broadcast("first"));
  const std::string older_cursor = CursorOfNow(node);
  Must(client.Broadcast("second"));
  ASSERT_THAT(Backup(cluster["n2"], cluster.PathOf("backup")), Succeeds());

  Must(client.Broadcast("after the backup"));
  const std::string newer_cursor = CursorOfNow(node);
  const Epoch own_at_backup = own.AwaitHolder();
  for (Node* each : cluster.nodes()) each->Kill();
  cluster.StartAll();
  const Epoch own_latest = own.AwaitSuccessor(own_at_backup);

  for (Node* each : cluster.nodes()) RestoreNode(*each, cluster.PathOf("backup"));
  cluster.StartAll();

  own.AwaitSuccessor(own_latest);
  Must(node.NewClient().Broadcast("after the restore"));
  for (Node* each : cluster.nodes()) {
    EXPECT_THAT(Must(each->Read()), ElementsAre("first", "second", "after the restore"));
    EXPECT_THAT(Must(each->Read(older_cursor)), ElementsAre("second", "after the restore"));
    EXPECT_EQ(each->Read(newer_cursor).status().code(), absl::StatusCode::kDataLoss);
  }
}

TEST(SlowRestore, AClientIsElectedWithAHigherTokenOnceTheOldLeasesAreOver) {
  Cluster cluster;
  Election election(cluster, {.name = "jobs"});
  ASSERT_THAT(Backup(cluster["n2"], cluster.PathOf("backup")), Succeeds());
  const Epoch at_backup = election.AwaitHolder();
  for (Node* each : cluster.nodes()) each->Kill();
  cluster.StartAll();
  const Epoch latest = election.AwaitSuccessor(at_backup);

  for (Node* each : cluster.nodes()) RestoreNode(*each, cluster.PathOf("backup"));
  const auto restored = Now();
  cluster.StartAll();

  const auto elected = [&] { return election.ShownOn(cluster["n1"]).ts > latest.ts; };
  Await("there is a new holder", elected, Where::current(), 60s + kPatience);
  EXPECT_GE(Now() - restored, 60s);
  election.AwaitSuccessor(latest);
}

TEST(Restore, MembersFromDifferentBackupsFoundNoCluster) {
  Cluster cluster;
  ASSERT_THAT(Backup(cluster["n1"], cluster.PathOf("monday")), Succeeds());
  Must(cluster["n1"].NewClient().Broadcast("news"));
  ASSERT_THAT(Backup(cluster["n1"], cluster.PathOf("tuesday")), Succeeds());

  for (Node* node : cluster.nodes()) RestoreNode(*node, cluster.PathOf(node->name() == "n3" ? "monday" : "tuesday"));
  for (Node* node : cluster.nodes()) node->Start();

  for (Node* node : cluster.nodes()) node->AwaitRefusal("same backup");
}

TEST(Restore, RefusesADamagedOrShortenedBackupAndLeavesNoStore) {
  Cluster cluster({.nodes = 1});
  Must(cluster["n1"].NewClient().Broadcast(std::string(1000, 'x')));
  const Path backup = cluster.PathOf("backup");
  const Path target = cluster.PathOf("target");
  ASSERT_THAT(Backup(cluster["n1"], backup), Succeeds());
  const Path file = *std::filesystem::directory_iterator(backup);
  const std::string whole = ReadFile(file);

  WriteFile(file, whole.substr(0, whole.size() - 1));
  EXPECT_THAT(Restore(backup, target), Refuses("incomplete"));
  WriteFile(file, std::string(whole).replace(whole.find("xxxx"), 1, "y"));
  EXPECT_THAT(Restore(backup, target), Refuses("damaged"));
  WriteFile(file, "Dear diary, today I made no backup.");
  EXPECT_THAT(Restore(backup, target), Refuses("not an epochcast backup"));

  WriteFile(file, whole);
  EXPECT_THAT(Restore(backup, target), Succeeds());
}

TEST(Backup, NeitherItNorRestoreOverwritesData) {
  Cluster cluster({.nodes = 1});
  Node& node = cluster["n1"];
  const Path backup = cluster.PathOf("backup");
  ASSERT_THAT(Backup(node, backup), Succeeds());
  Must(node.NewClient().Broadcast("precious"));

  EXPECT_THAT(Backup(node, backup), Refuses("never overwritten"));
  EXPECT_THAT(Backup(node, node.disk().directory()), Refuses("never overwritten"));
  node.process().Stop();
  EXPECT_THAT(Restore(backup, node.disk().directory()), Refuses("never overwritten"));

  cluster.StartAll();
  EXPECT_THAT(Must(node.Read()), ElementsAre("precious"));
}

TEST(Backup, AnInterruptedOneCannotBeRestoredAndCanBeRunAgain) {
  Cluster cluster({.nodes = 1});
  Node& node = cluster["n1"];
  Must(node.NewClient().Broadcast(std::string(kMaxPayloadSize, 'x')));
  const Path backup = cluster.PathOf("backup");
  Child copier(cluster.PathOf("copier.log"));
  Disk disk(backup, copier);
  disk.StallSyncs();
  // Creating the directory would be its first sync.
  std::filesystem::create_directory(backup);

  copier.Start({TestedBinary(), "backup", backup, "--endpoints", node.endpoint()});
  Await("it has written all, and synced none", [&] { return disk.has_stalled(); });
  copier.Kill();
  EXPECT_GT(disk.DropUnsynced([](uint64_t unsynced) { return unsynced / 2; }), 0);

  EXPECT_THAT(Restore(backup, cluster.PathOf("target")), Refuses("incomplete"));
  EXPECT_THAT(Backup(node, backup), Succeeds());
  EXPECT_THAT(Restore(backup, cluster.PathOf("target")), Succeeds());
}

TEST(Backup, ANodeThatMayHaveMissedMessagesMakesNone) {
  Cluster cluster;
  cluster.Isolate(cluster["n1"]);
  Must(cluster["n2"].NewClient().Broadcast("n1 misses this"));
  cluster["n1"].AwaitRefusal("no majority");

  EXPECT_THAT(Backup(cluster["n1"], cluster.PathOf("backup"), "2s"),
              testing::AllOf(Refuses("no majority"), Refuses("--data-dir")));

  EXPECT_EQ(Restore(cluster.PathOf("backup"), cluster.PathOf("target")).status, 1);
}

}  // namespace
}  // namespace epochcast::process
