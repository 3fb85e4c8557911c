#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/clients/reshaper.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"
#include "tests/sim/world/backup.h"

namespace epochcast::sim {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

// A cluster with spare machines, and its operator.
class Growing : public SimCluster {
 public:
  explicit Growing(const ClusterOptions& options)
      : SimCluster(Unstarted(), options), operator_(Add<Reshaper>("operator", nodes().everyone())) {
    nodes().Start(nodes().steady_voters());
    RunUntilReady();
  }

  void BeginToAdd(char name) { operator_.Add((*this)[name].slot()); }
  void AwaitChange() {
    RunUntil([this] { return operator_.idle(); }, 30s);
  }
  void AddMembers(std::string_view names) {
    for (const char name : names) {
      BeginToAdd(name);
      AwaitChange();
    }
  }
  void RemoveMembers(std::string_view names) {
    for (const char name : names) {
      operator_.Remove((*this)[name].slot());
      AwaitChange();
    }
  }

  const Reply& AskToAdd(char node, const std::string& name) {
    return Send(node, core::ChangeMember{name, Cluster::AddressOf(name)});
  }
  const core::MemberList& ListOf(char node) { return (*this)[node].replicate().core().membership().members(); }
  std::vector<std::string> NamesKnownTo(char node) { return ListOf(node).latest().names(); }
  uint64_t AwaitToken(const Candidate& candidate) {
    RunUntil([&] { return candidate.token() != 0; }, 30s);
    return candidate.token();
  }

 private:
  Reshaper& operator_;
};

TEST(Members, AClusterGrowsFromOneToFiveAndMovesToOthersUnderAHolder) {
  Growing cluster({.nodes = 1, .spares = 6});
  const Candidate& holder = cluster.Campaign("ABCDEFG", "job");
  const uint64_t token = cluster.AwaitToken(holder);

  cluster.Await(cluster.Broadcast('A', "one"));
  cluster.AddMembers("BCDE");
  cluster.Await(cluster.Broadcast('E', "five"));
  cluster.RemoveMembers("ABC");
  cluster.AddMembers("FG");
  cluster.RemoveMembers("DEF");
  cluster.Crash("ABCDEF");
  cluster.Await(cluster.Broadcast('G', "alone"));
  cluster.RunFor(2 * kTimeout);

  EXPECT_THAT(cluster.NamesKnownTo('G'), ElementsAre("G"));
  EXPECT_THAT(cluster.ReadFrom('G', "start").payloads, ElementsAre("one", "five", "alone"));
  EXPECT_EQ(holder.token(), token);
}

TEST(Members, AClusterOfOneGrowsThoughItsControlLaneFoundsItLate) {
  SimCluster cluster(SimCluster::Unstarted(), {.nodes = 1, .spares = 1});
  cluster.Start("A");
  cluster['A'].control().process().Pause(3s);
  auto& reshaper = cluster.Add<Reshaper>("operator", cluster['A'].only());
  reshaper.Add(cluster['B'].slot());
  cluster.RunUntil([&] { return reshaper.idle(); });
  EXPECT_TRUE(cluster['B'].IsVoter());
}

TEST(Members, OneOfNineIsReplacedAndAnEleventhIsRefused) {
  Growing cluster({.nodes = 9, .spares = 1});
  cluster.AddMembers("J");
  EXPECT_THAT(cluster.Await(cluster.AskToAdd('A', "K")).status, StatusIs(StatusCode::kFailedPrecondition, "at most 9"));
  cluster.RemoveMembers("E");
  EXPECT_EQ(cluster.NamesKnownTo('J').size(), 9);
}

TEST(Members, ADeadMemberDoesNotBlockItsOwnReplacement) {
  Growing cluster({.spares = 1});
  cluster.Await(cluster.Broadcast('C', "kept"));
  cluster.Crash("C");
  const Time began = cluster.world().now();
  cluster.AddMembers("D");
  cluster.RemoveMembers("C");

  EXPECT_LT(cluster.world().now() - began, 3s);
  cluster.Crash("A");
  EXPECT_THAT(cluster.ReadFrom('D', "start").payloads, ElementsAre("kept"));
}

TEST(Members, AChangeThatHasBegunNeedsNeitherItsCallNorItsNode) {
  Growing cluster({.spares = 1});
  cluster.Start("D");
  const auto call = cluster['C'].replicate().Open(core::ChangeMember{"D", Cluster::AddressOf("D")}, [](auto&) {});
  cluster.RunFor(50ms);
  call->Send(core::Vetted{});
  cluster.RunUntil([&] { return cluster.nodes().latest_members().subject() != Slot(); });
  cluster.Crash("C");

  cluster.RunUntil([&] { return cluster.ListOf('A').latest().voters().size() == 4; });
  cluster.RunUntil([&] { return !cluster.ListOf('A').latest().subject(); });
  const Reply& again = cluster.Await(cluster.AskToAdd('B', "D"));
  EXPECT_EQ(again.status, absl::OkStatus());
  EXPECT_TRUE(again.progress.unchanged);
}

TEST(Members, ANewcomerThatNeverAnswersChangesNothing) {
  Growing cluster({.spares = 1});
  const Reply& adding = cluster.AskToAdd('A', "D");
  cluster.RunFor(5s);

  EXPECT_EQ(adding.progress.waiting_for, "D to answer at D:7501");
  EXPECT_EQ(cluster.nodes().latest_members().version(), 1);
}

TEST(Members, ANameOrAnAddressThatIsTakenIsRefused) {
  Growing cluster({.spares = 1});
  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ChangeMember{"B", "elsewhere:1"})).status,
              StatusIs(StatusCode::kAlreadyExists, "at B:7501"));
  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ChangeMember{"D", "b:7501"})).status,
              StatusIs(StatusCode::kAlreadyExists, "address of B"));
}

TEST(Members, AClusterOfOneWithoutAPeerPortNamesTheFlag) {
  SimCluster cluster({.nodes = 1});
  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ChangeMember{"B", "B:7501"})).status,
              StatusIs(StatusCode::kFailedPrecondition, "--members A=HOST:PORT"));
  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ChangeMember{"A"})).status,
              StatusIs(StatusCode::kFailedPrecondition, "only member"));
}

TEST(Members, AStoredAddressIsNoPeerPort) {
  Growing cluster({.nodes = 1, .spares = 1});
  cluster.Crash("A");
  cluster['A'].config().members = {"A"};
  cluster.Start("A");
  EXPECT_THAT(cluster.Await(cluster.AskToAdd('A', "B")).status, StatusIs(StatusCode::kFailedPrecondition, "peer port"));
}

TEST(Members, ANewcomerCountsForNothingUntilItHasCaughtUp) {
  Growing cluster({.nodes = 1, .spares = 1});
  for (int i = 0; i < 20; ++i) cluster.Await(cluster.Broadcast('A', std::string(10'000, 'x')));
  cluster['B'].SetRoom(Node::Room::kNone);
  cluster.BeginToAdd('B');
  cluster.RunFor(5s);

  EXPECT_EQ(cluster.ListOf('A').latest().newcomers().size(), 1);
  EXPECT_EQ(cluster.Await(cluster.Broadcast('A', "not held up")).status, absl::OkStatus());
  cluster['B'].SetRoom(Node::Room::kAmple);
  cluster.AwaitChange();
}

TEST(Members, RemovingANewcomerCancelsItsAddition) {
  Growing cluster({.spares = 1});
  cluster.Await(cluster.Broadcast('A', "to copy"));
  cluster['D'].SetRoom(Node::Room::kNone);
  cluster.Start("D");
  std::optional<absl::Status> added;
  const auto call =
      cluster['A'].replicate().Open(core::ChangeMember{"D", Cluster::AddressOf("D")}, [&](const auto& indication) {
        if (const auto* ended = std::get_if<core::Ended>(&indication)) added = ended->status;
      });
  cluster.RunFor(50ms);
  call->Send(core::Vetted{});
  cluster.RunFor(1s);

  EXPECT_EQ(cluster.Await(cluster.Send('B', core::ChangeMember{"D"})).status, absl::OkStatus());
  cluster.RunFor(kTimeout);
  EXPECT_THAT(added, StatusIs(StatusCode::kAborted, "cancelled"));
  EXPECT_TRUE(cluster.ListOf('D').removed());
}

TEST(Members, AStoreThatReplacesANewcomersMustTakeACensus) {
  Growing cluster({.spares = 1});
  cluster.AddMembers("D");
  cluster.Crash("C");
  cluster.nodes().Wipe(cluster['D'].slot());
  cluster.Start("D");
  cluster.RunFor(5s);
  EXPECT_FALSE(cluster['D'].IsVoter());

  cluster.Start("C");
  cluster.RunUntilReady();
}

TEST(Members, ARemovalThatWouldLeaveNoMajorityIsRefusedEvenIfTheDeathIsRecent) {
  Growing cluster({.spares = 1});
  cluster.Crash("A");
  EXPECT_THAT(cluster.Await(cluster.Send('C', core::ChangeMember{"B"})).status,
              StatusIs(StatusCode::kFailedPrecondition, "A cannot be counted on"));
  EXPECT_EQ(cluster.nodes().latest_members().version(), 1);
}

TEST(Members, ANameCanBeRemovedAgainButAMistypedOneIsAnError) {
  Growing cluster({.spares = 1});
  cluster.RemoveMembers("C");
  EXPECT_TRUE(cluster.Await(cluster.Send('A', core::ChangeMember{"C"})).progress.unchanged);
  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ChangeMember{"BB"})).status,
              StatusIs(StatusCode::kNotFound, "the members are A, B"));
}

TEST(Members, AMemberSeesItsOwnRemovalThrough) {
  Growing cluster({.spares = 1});
  EXPECT_EQ(cluster.Await(cluster.Send('C', core::ChangeMember{"C"})).status, absl::OkStatus());
  cluster.RunFor(kTimeout);
  cluster.Cut("C", "AB");
  cluster.Crash("C");
  cluster.Start("C");
  EXPECT_THAT(cluster.Await(cluster.Broadcast('C', "late")).status,
              StatusIs(StatusCode::kUnavailable, "was removed from its cluster, whose members are now A, B"));
}

// Moves a cluster of A, B and C to D and E, which then remember only what they have stored. Returns their first token.
uint64_t TokenAfterEveryMemberIsReplaced(Growing& cluster) {
  cluster.AddMembers("DE");
  cluster.RemoveMembers("ABC");
  cluster.Crash("ABCDE");
  cluster.Start("DE");
  return cluster.AwaitToken(cluster.Campaign("DE", "job"));
}

uint64_t TokenOfThirdHolder(Growing& cluster) {
  uint64_t token = 0;
  for (int i = 0; i < 3; ++i) {
    Candidate& holder = cluster.Campaign("C", "job");
    token = cluster.AwaitToken(holder);
    holder.Resign();
  }
  cluster.RunFor(4 * kTimeout);
  return token;
}

// The checkers see to it that the two leases do not overlap.
TEST(Members, NewVotersOutwaitALeaseThatOnlyTheOldOnesBacked) {
  Growing cluster({.spares = 2});
  Candidate& holder = cluster.Campaign("A", "job", 10s);
  const uint64_t token = cluster.AwaitToken(holder);
  holder.process().Pause(1h);
  cluster.Crash("A");
  EXPECT_GT(TokenAfterEveryMemberIsReplaced(cluster), token);
}

TEST(Members, NewVotersOutbidTheTokensOfAnElectionThatWasFolded) {
  Growing cluster({.spares = 2});
  const uint64_t token = TokenOfThirdHolder(cluster);
  EXPECT_GT(TokenAfterEveryMemberIsReplaced(cluster), token);
}

TEST(Members, NewVotersOutbidTheTokensOfAnElectionThatOnlyWatchersKeepAlive) {
  Growing cluster({.spares = 2});
  for (const char node : {'A', 'B', 'C'}) cluster.Watch(node, {.election = "job"});
  const uint64_t token = TokenOfThirdHolder(cluster);
  EXPECT_GT(TokenAfterEveryMemberIsReplaced(cluster), token);
}

TEST(Members, AChangeIsCompleteOnlyOnceAMajorityOfTheNewVotersHoldsWhatTheOldOnesCommitted) {
  Growing cluster({.spares = 1});
  Network& network = cluster.nodes().network();
  cluster.Cut("A", "C");
  cluster['C'].Pause(200ms);
  const Reply& removal = cluster.Send('B', core::ChangeMember{"A"});
  cluster.RunFor(50ms);

  // No batch gets to C. Nothing of A's gets to B after its batch, so only A knows that this is committed.
  bool sent = false;
  cluster.nodes().replicate_tap = [&](Slot from, Slot to, const internal::Replication& message) {
    const SlotSet sender = SlotSet::Of(from);
    const SlotSet recipient = SlotSet::Of(to);
    if (from == cluster['A'].slot() && to == cluster['B'].slot()) {
      if (std::exchange(sent, sent || !message.batches().empty())) network.CutOneWay(sender, recipient);
    } else if (from == cluster['B'].slot() && to == cluster['C'].slot()) {
      message.batches().empty() ? network.Heal(sender, recipient) : network.CutOneWay(sender, recipient);
    }
  };
  ASSERT_EQ(cluster.Await(cluster.Broadcast('A', "on A and B")).status, absl::OkStatus());
  cluster.Crash("A");
  cluster.RunFor(5s);
  ASSERT_NE(cluster.nodes().latest_members().version(), 1);
  EXPECT_EQ(removal.status, std::nullopt);

  cluster.nodes().replicate_tap = nullptr;
  cluster.Heal();
  EXPECT_EQ(cluster.Await(removal).status, absl::OkStatus());
}

TEST(Members, ASleeperLearnsOfSeveralChangesFromAMemberThatItNeverKnew) {
  Growing cluster({.spares = 3});
  cluster.Crash("A");
  cluster.AddMembers("DE");
  cluster.RemoveMembers("B");
  cluster.AddMembers("F");
  cluster.RemoveMembers("C");
  cluster.Await(cluster.Broadcast('F', "news"));
  cluster.Crash("BCD");

  cluster.Start("A");
  cluster.RunFor(kTimeout);
  EXPECT_THAT(cluster.NamesKnownTo('A'), UnorderedElementsAre("A", "D", "E", "F"));
  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("news"));
}

TEST(Members, RemovedMembersThatReturnTogetherAcknowledgeNothingAndElectNobody) {
  Growing cluster({.spares = 3});
  cluster.Crash("A");
  cluster.AddMembers("DEF");
  cluster.Crash("B");
  cluster.RemoveMembers("ABC");
  cluster.Crash("C");

  cluster.Cut("ABC", "DEF");
  cluster.Start("ABC");
  const Candidate& hopeful = cluster.Campaign("ABC", "job");
  for (int i = 0; i < 50; ++i) {
    const Reply& reply = cluster.Broadcast(static_cast<char>('A' + i % 3), absl::StrCat("lost", i));
    cluster.RunFor(100ms);
    ASSERT_THAT(reply.acknowledged, testing::IsEmpty());
    ASSERT_EQ(hopeful.token(), 0);
  }
  EXPECT_THAT(cluster['A'].replicate().core().ready().message(), HasSubstr("was removed"));
}

// The checkers see to it that no timestamp names both.
TEST(Members, TheNextHolderOfASlotRepeatsNoTimestampThatTheLastRaisedUnseen) {
  Growing cluster({.spares = 1});
  const Watcher& unseen = cluster.Watch('C', {.eventual = true});
  cluster.RunFor(kTimeout);
  cluster.Cut("C", "ABD");
  for (int i = 0; i < 4; ++i) {
    const uint64_t before = unseen.current().ts;
    cluster.Crash("C");
    cluster.Start("C");
    cluster.RunUntil([&] { return unseen.current().ts > before; });
  }
  cluster.RemoveMembers("C");
  cluster.AddMembers("D");
  const Watcher& watcher = cluster.Watch('B', {.eventual = true});
  cluster.RunUntil([&] { return watcher.current().leader == "D"; });
}

TEST(Members, AWipedMemberThatBeganAloneJoinsAndFoundsNoSecondCluster) {
  Growing cluster({.nodes = 1, .spares = 2});
  cluster.Await(cluster.Broadcast('A', "kept"));
  cluster.AddMembers("BC");
  cluster['A'].ReplaceStore();
  ASSERT_THAT(cluster['A'].config().members.names(), ElementsAre("A"));

  cluster.Start("A");
  cluster.RunUntilReady();
  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("kept"));
}

TEST(Members, AChangeThatOnlyLostMembersKnewOfIsNotBroughtBack) {
  Growing cluster({.spares = 1});
  cluster.Crash("A");
  cluster.AddMembers("D");
  cluster.Crash("BCD");
  cluster.RunFor(1s);

  cluster['B'].ReplaceStore();
  cluster['B'].config().join_without = SimCluster::Members("C");
  cluster.Start("AB");
  cluster.RunUntil([&] { return cluster['B'].IsVoter(); }, 70s);
  cluster.RunFor(2s);

  cluster['C'].MayBeStale();
  cluster.Start("CD");
  cluster.RunUntil([&] { return cluster.ListOf('D').removed() && cluster['C'].ready(); });
  for (const char node : {'A', 'B', 'C'}) EXPECT_THAT(cluster.NamesKnownTo(node), ElementsAre("A", "B", "C"));
}

TEST(Members, TheOnlyVoterNeedsTheOperatorsWordOnceItsDiskIsLostThoughANewcomerKnowsIt) {
  Growing cluster({.nodes = 1, .spares = 1});
  cluster.Await(cluster.Broadcast('A', "only here"));
  cluster['B'].SetRoom(Node::Room::kNone);
  cluster.BeginToAdd('B');
  cluster.RunFor(1s);
  cluster.nodes().Wipe(cluster['A'].slot());
  cluster.Start("A");
  cluster.RunFor(5s);
  EXPECT_THAT(cluster['A'].replicate().core().ready().message(), HasSubstr("--join-without B"));

  cluster.Crash("A");
  cluster['A'].config().join_without = SimCluster::Members("B");
  cluster.Start("A");
  cluster.RunFor(55s);
  EXPECT_FALSE(cluster['A'].IsVoter());
  cluster.RunUntil([&] { return cluster['A'].IsVoter(); });
}

TEST(Members, ARestoredClusterDoesNotTakeOnThoseInItsBackup) {
  Growing cluster({.spares = 1});
  cluster.AddMembers("D");
  cluster.Await(cluster.Broadcast('A', "kept"));
  cluster.Await(cluster.Send('A', core::CatchUp{}));
  const Records restored = Restore(cluster['A'].disk().synced(), /*backup_id=*/1);
  cluster.Crash("D");
  for (const char node : {'A', 'B', 'C'}) cluster[node].ReplaceStore(restored);
  cluster.nodes().ForgetMembers(cluster['A'].config().members);
  cluster.RunFor(3s);
  cluster.Start("ABC");
  cluster.RunUntilReady();

  cluster['C'].ReplaceStore();
  cluster.Start("C");
  cluster.RunUntilReady();
  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("kept"));
  EXPECT_THAT(cluster.NamesKnownTo('C'), ElementsAre("A", "B", "C"));
}

}  // namespace
}  // namespace epochcast::sim
