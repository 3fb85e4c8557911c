// The C++ library changes the members of a real cluster. tests/python/test_members.py has the many ways to fail.

#include "gmock/gmock.h"
#include "tests/process/harness/election.h"
#include "tests/process/harness/workload.h"

namespace epochcast::process {
namespace {

using testing::ElementsAre;

Words VotersOf(const MemberList& list) {
  Words names;
  for (const Member& member : list.members) {
    if (member.standing == MemberStanding::kVoter) names.push_back(member.name);
  }
  return names;
}

TEST(MemberChanges, OneIsReplacedUnderLoad) {
  Cluster cluster({.nodes = 3, .spares = 1});
  Election election(cluster, {.name = "jobs", .roaming = true});
  Workload workload(cluster, {.tests_order = true});
  Client client = cluster.ClientOf(cluster.nodes());
  Node& newcomer = cluster["n4"];
  const std::string address = newcomer.peer_port().address();
  const MemberList before = Must(client.Members());
  EXPECT_THAT(VotersOf(before), ElementsAre("n1", "n2", "n3"));

  EXPECT_EQ(client.AddMember("n4", address).status().code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_EQ(client.AddMember("n2", address).status().code(), absl::StatusCode::kAlreadyExists);
  newcomer.Wipe();
  EXPECT_EQ(client.AddMember("n4", address, {.timeout = absl::Seconds(1)}).status().code(),
            absl::StatusCode::kDeadlineExceeded);
  EXPECT_EQ(Must(client.Members()).version, before.version);

  const auto start_when_awaited = [&](const MemberChange& change) {
    if (change.waiting_for.starts_with("n4 to answer") && !newcomer.process().running()) newcomer.Start();
  };
  const MemberChange added = Must(client.AddMember("n4", address, {.on_progress = start_when_awaited}));
  cluster.NoteMember(newcomer, true);
  EXPECT_FALSE(added.unchanged || added.list.changing);
  EXPECT_THAT(VotersOf(added.list), ElementsAre("n1", "n2", "n3", "n4"));
  EXPECT_TRUE(Must(client.AddMember("n4", address)).unchanged);

  const MemberChange removed = Must(client.RemoveMember("n1"));
  cluster.NoteMember(cluster["n1"], false);
  EXPECT_FALSE(removed.unchanged || removed.list.changing);
  EXPECT_THAT(VotersOf(removed.list), ElementsAre("n2", "n3", "n4"));
  EXPECT_TRUE(Must(client.RemoveMember("n1")).unchanged);

  cluster["n2"].Kill();
  workload.AwaitProgress();
  election.AwaitHolder({&cluster["n3"], &newcomer});
  workload.Finish();
}

}  // namespace
}  // namespace epochcast::process
