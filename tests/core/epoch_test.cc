#include "core/epoch/candidates.h"
#include "core/epoch/election.h"
#include "core/epoch/eventual_sequence.h"
#include "core/epoch/table_feed.h"
#include "core/storage/records.h"
#include "gtest/gtest.h"
#include "tests/core/memory_store.h"

namespace epochcast::core {
namespace {

using namespace std::chrono_literals;

constexpr Slot kA(1);
constexpr Slot kB(2);
constexpr Slot kC(3);

// Member b of three, which reaches both others.
class MemberB : public ::testing::Test {
 protected:
  MemberB() {
    for (const Slot peer : config.peers()) around.peers[peer] = {BootId(peer.value()), around.now};
  }

  void Sync() {
    store.Apply(std::exchange(out, {}).write);
    around.synced_write = std::exchange(around.next_write, around.next_write + 1);
  }

  const Config config{.members = {"a", "b", "c"}, .self = kB, .boot_id = BootId(2)};
  ClusterView around{.config = config,
                     .now = Instant(10s),
                     .may_promise = true,
                     .current = config.peers(),
                     .voters = config.everyone(),
                     .quorate = config.everyone(),
                     .next_write = WriteId(1)};
  MemoryStore store;
  NodeEffects out;
};

class ElectionTest : public MemberB {
 protected:
  void Step(const Bid* standing_for = nullptr) {
    election.LearnWhatIsOver(around);
    election.Step(around, standing_for, {}, out.write);
  }
  void Settle(const Bid* standing_for = nullptr) {
    Step(standing_for);
    Sync();
    Step(standing_for);
  }
  void Offers(Slot leader, uint64_t ts, bool holding = false) {
    around.peers[leader].current_at = around.now;
    election.SetStance(leader,
                       Stance{.candidate = true, .last_ts = EpochTs(ts), .offer = Offer{EpochTs(ts), 500ms, holding}});
  }
  void Acknowledges(Slot peer, Instant sent_at) {
    around.peers[peer].echoed = sent_at;
    election.SetStance(peer,
                       Stance{.trusted = kB, .acknowledged = {kB, config.boot_id, election.stance().offer.value().ts}});
  }
  void FallsSilent(Slot peer) { around.current = around.current - SlotSet::Of(peer); }
  uint64_t acknowledged() const { return election.stance().acknowledged.ts.value(); }

  Election election{"key"};
  const Bid bid{.lease = 500ms};
};

TEST_F(ElectionTest, AcknowledgesOnlyOnceTheTimestampIsSynced) {
  Offers(kC, 3);
  Step();
  EXPECT_EQ(acknowledged(), 0);

  Sync();
  Step();
  EXPECT_EQ(acknowledged(), 3);
  EXPECT_EQ(Load<internal::ElectionRecord>(store, "key").last_ts(), 3);
}

TEST_F(ElectionTest, KeepsItsPromiseForALeaseAfterTheLastHeartbeat) {
  Offers(kC, 3);
  Settle();
  FallsSilent(kC);

  around.now += 499ms;
  Offers(kA, 4);
  Settle();
  EXPECT_EQ(acknowledged(), 0);
  EXPECT_EQ(election.deadline(), around.now + 1ms);

  around.now += 1ms;
  Settle();
  EXPECT_EQ(acknowledged(), 4);
}

TEST_F(ElectionTest, AReleaseEndsThePromiseAtOnceButARestartOfTheLeaderDoesNot) {
  Offers(kC, 3);
  Settle();
  Offers(kA, 4);
  election.SetStance(kC, Stance{.last_ts = EpochTs(3)});

  const BootId first_boot = std::exchange(around.peers[kC].boot, BootId(99));
  Settle();
  EXPECT_EQ(acknowledged(), 0);

  around.peers[kC].boot = first_boot;
  Settle();
  EXPECT_EQ(acknowledged(), 4);
}

TEST_F(ElectionTest, AcknowledgesALowerTimestampOnlyFromItsHolder) {
  election.StartAbove(EpochTs(10));
  Offers(kC, 3);
  Settle();
  EXPECT_EQ(acknowledged(), 0);

  Offers(kC, 3, /*holding=*/true);
  Settle();
  EXPECT_EQ(acknowledged(), 3);
  EXPECT_EQ(election.stance().last_ts, EpochTs(10));
}

TEST_F(ElectionTest, CountsItsLeaseFromItsOwnSendTimeLessTheDriftMargin) {
  Settle(&bid);
  const Instant sent_at = std::exchange(around.now, around.now + 100ms);
  EXPECT_FALSE(election.lease());

  Acknowledges(kA, sent_at);
  Step(&bid);
  EXPECT_EQ(election.lease().value().until, sent_at + 490ms);
}

TEST_F(ElectionTest, NeverRevivesALapsedTimestamp) {
  Settle(&bid);
  Acknowledges(kA, around.now);
  Settle(&bid);
  ASSERT_EQ(election.lease().value().ts, EpochTs(2));

  around.now += 490ms;
  Acknowledges(kA, around.now - 1ms);
  Settle(&bid);
  EXPECT_FALSE(election.lease());
  EXPECT_EQ(election.stance().offer.value().ts, EpochTs(18));
}

TEST_F(ElectionTest, TrustsAnIncumbentThatOnlyAPeerHears) {
  FallsSilent(kC);
  election.SetStance(kA, Stance{.sighting = Sighting{kC, EpochTs(3)}});
  Settle(&bid);

  EXPECT_EQ(election.stance().trusted, kC);
  EXPECT_EQ(election.shown().value().ts, EpochTs(3));
  EXPECT_FALSE(election.stance().sighting) << "a forwarded report would keep a dead leader alive";
}

TEST_F(ElectionTest, IsNoCandidateAfterARestartUntilItsStoredLeaseHasPassed) {
  internal::ElectionRecord record;
  record.set_last_ts(8);
  record.set_lease_micros(2'000'000);
  election.Recover(record, around.now);

  around.now += 1999ms;
  Settle(&bid);
  EXPECT_FALSE(election.stance().candidate);

  around.now += 1ms;
  Settle(&bid);
  EXPECT_EQ(election.stance().offer.value().ts, EpochTs(18));
}

// A holds the lease for a client with a claim, under the token 1, and C would take it over.
class MoveTest : public ElectionTest {
 protected:
  static constexpr ClaimId kClaim{7};

  MoveTest() {
    Hosts(kA, 0);
    Settle();
    Settle();
  }
  void Hosts(Slot host, uint64_t moves, ClaimId claim = kClaim) {
    around.peers[host].current_at = around.now;
    election.SetStance(
        host, Stance{.last_ts = EpochTs(1), .offer = Offer{EpochTs(1), 500ms, moves == 0, nullptr, claim, moves}});
  }
  void Releases(Slot host) { election.SetStance(host, Stance{.last_ts = EpochTs(1)}); }
  Slot acknowledged_host() const { return election.stance().acknowledged.leader; }
  bool bound() const { return election.stance().bound.has_value(); }

  const Bid move{Ticket(1), 500ms, nullptr, kClaim, {EpochTs(1), 1}};
};

TEST_F(MoveTest, AVoterFollowsItsHolderAtOnceAndWithNoWrite) {
  Hosts(kC, 1);
  Step();
  EXPECT_EQ(acknowledged_host(), kC);
  EXPECT_TRUE(out.write.empty());
}

TEST_F(MoveTest, AVoterFollowsNeitherAnotherClaimNorAnEarlierMove) {
  Hosts(kC, 1, ClaimId(8));
  Settle();
  EXPECT_FALSE(acknowledged_host());

  Hosts(kC, 2);
  Settle();
  election.SetStance(kC, std::nullopt);
  Hosts(kA, 1);
  Settle();
  EXPECT_FALSE(acknowledged_host());
}

TEST_F(MoveTest, TheNewHostsReleaseLeavesWhatWasPromisedToTheOldOne) {
  election.SetStance(kA, std::nullopt);
  around.now += 100ms;
  Hosts(kC, 1);
  Settle();
  Releases(kC);

  around.now += 399ms;
  Settle();
  EXPECT_TRUE(bound());
  around.now += 1ms;
  Settle();
  EXPECT_FALSE(bound());
}

TEST_F(MoveTest, TheOldHostsReleaseLeavesWhatWasPromisedToTheNewOneAlsoAfterARestart) {
  Hosts(kC, 1);
  Settle();
  Releases(kA);
  election.SetStance(kC, std::nullopt);
  Settle();
  EXPECT_TRUE(bound());

  election.Recover(Load<internal::ElectionRecord>(store, "key"), around.now);
  Settle();
  EXPECT_TRUE(bound());
}

TEST_F(MoveTest, AResignationEndsWhatWasPromisedToEveryHost) {
  Hosts(kC, 1);
  Settle();
  election.SetStance(kC, Stance{.last_ts = EpochTs(1), .over_ts = EpochTs(1)});
  Settle();
  EXPECT_FALSE(bound());
  EXPECT_FALSE(election.shown());
}

TEST_F(MoveTest, ANewHostCountsOnlyWhatAcknowledgesItsOwnOffer) {
  around.peers[kC].echoed = around.now;
  election.SetStance(kC, Stance{.acknowledged = {kA, BootId(1), EpochTs(1)}});
  Settle(&move);
  EXPECT_FALSE(election.lease());

  election.SetStance(kC, Stance{.acknowledged = {kB, config.boot_id, EpochTs(1), 1}});
  Step(&move);
  EXPECT_EQ(election.lease().value().ts, EpochTs(1));
  EXPECT_FALSE(election.stance().offer.value().holding) << "only the client knows that there has been no successor";
}

TEST_F(MoveTest, AHostThatGivesWayShowsNoReleaseUntilItsLeaseWouldHaveEnded) {
  around.now += 400ms;
  around.peers[kC].echoed = around.now;
  election.SetStance(kC, Stance{.acknowledged = {kB, config.boot_id, EpochTs(1), 1}});
  Settle(&move);
  Hosts(kC, 2);
  Step(&move);
  EXPECT_FALSE(election.lease());
  Releases(kC);

  around.now += 489ms;
  Settle(&move);
  EXPECT_FALSE(election.stance().offer);
  EXPECT_FALSE(election.stance().HasReleased(EpochTs(1)));
  around.now += 1ms;
  Settle(&move);
  EXPECT_TRUE(election.stance().HasReleased(EpochTs(1)));
}

class EventualSequenceTest : public MemberB {
 protected:
  void Hears(Slot peer, Slot trusted, uint64_t last_ts) {
    internal::EventualEntry entry;
    entry.set_trusted(trusted.value());
    entry.set_last_ts(last_ts);
    entry.set_offering(trusted == peer);
    sequence.OnEntry(peer, entry);
  }
  uint64_t Settle() {
    sequence.Step(around, out);
    Sync();
    sequence.Step(around, out);
    return sequence.epoch() ? sequence.epoch()->ts.value() : 0;
  }

  EventualSequence sequence{store};
};

TEST_F(EventualSequenceTest, StartsOnlyWhatItsTrustedLeaderOffers) {
  Hears(kA, kA, 7);
  EXPECT_EQ(Settle(), 0);
  Hears(kC, kC, 3);
  EXPECT_EQ(Settle(), 3);
  EXPECT_EQ(sequence.epoch()->leader, config.NameOf(kC));
}

TEST_F(EventualSequenceTest, JumpsAboveAFollowerButNotAboveARival) {
  around.voters = around.voters - SlotSet::Of(kC);
  EXPECT_EQ(Settle(), 0) << "c may only not have been heard yet";
  around.now += config.lease;
  EXPECT_EQ(Settle(), 2);

  Hears(kA, kC, 99);
  EXPECT_EQ(Settle(), 2);
  Hears(kA, kB, 99);
  EXPECT_EQ(Settle(), 114);
}

TEST(Stance, KeepsTheValueThatAFormerMemberWasSeenWith) {
  internal::ElectionEntry entry;
  Stance{.sighting = Sighting{kC, EpochTs(3), std::make_shared<const std::string>("value")}}.ToEntry(true, entry);

  const Stance stance = Stance::FromEntry(entry, SlotSet::Of(kA) | SlotSet::Of(kB));

  ASSERT_NE(stance.sighted(), nullptr);
  EXPECT_EQ(*stance.sighted(), "value");
  EXPECT_FALSE(stance.sighting->leader);
}

// B's table goes to A, one row to a piece.
class TableFeedTest : public ::testing::Test {
 protected:
  // Returns whether the piece may carry an echo.
  bool Deliver() {
    sent = {};
    sent.mutable_envelope()->set_serial(++serial);
    const bool may_echo = feed.AddPiece(kA, /*serial_echo=*/serial - 1, sent);
    EXPECT_TRUE(copy.Receive(kB, sent).usable);
    internal::Heartbeat reply;
    copy.AddEcho(kB, reply);
    feed.Receive(kA, reply);
    return may_echo;
  }

  const Budgets budgets{.table_bytes = 1};
  TableFeed feed{budgets};
  TableFeed copy{budgets};
  const std::string names[2] = {"first", "second"};
  TableFeed::Row first{names[0]};
  TableFeed::Row second{names[1]};
  internal::Heartbeat sent;
  uint64_t serial = 0;
};

TEST_F(TableFeedTest, NoEchoGoesAheadOfAWithdrawnAcknowledgement) {
  feed.Set(second, Stance{.acknowledged = {kA, BootId(1), EpochTs(1)}});
  EXPECT_TRUE(Deliver());

  feed.Set(second, Stance{});
  feed.Set(first, Stance{.candidate = true});
  feed.Set(second, Stance{.candidate = true});
  EXPECT_FALSE(Deliver());
  EXPECT_TRUE(Deliver());
}

TEST_F(TableFeedTest, AValueIsSentOnlyUntilThePeerHasIt) {
  Stance stance{.offer = Offer{EpochTs(2), 500ms, false, std::make_shared<const std::string>("value")}};
  feed.Set(first, stance);
  Deliver();
  EXPECT_EQ(sent.piece().elections(0).offer().holder(), "value");

  stance.offer->holding = true;
  feed.Set(first, stance);
  Deliver();
  EXPECT_TRUE(sent.piece().elections(0).same_holders());
  EXPECT_EQ(sent.piece().elections(0).offer().holder(), "");
}

class CandidatesTest : public MemberB {
 protected:
  static constexpr Ticket kFirst{1};
  static constexpr Ticket kSecond{2};

  CandidatesTest() { ChosenAt(0ms); }
  Ticket ChosenAt(Duration later) {
    around.now = now + later;
    return candidates.Choose(election, around, told)->ticket;
  }
  std::optional<Grant> GrantFirst() { return candidates.Answer(first, Lease{EpochTs(3), now + 400ms}); }

  const Instant now = around.now;
  Election election{"key"};
  Candidates candidates;
  Candidate& first = candidates.Add({.bid = {kFirst, 500ms}, .heard_at = now});
  Candidate& second = candidates.Add({.bid = {kSecond, 5s}, .heard_at = now});
  EpochEffects told;
};

TEST_F(CandidatesTest, AGrantEndsBeforeTheNodesLeaseAndGoesToOneClient) {
  EXPECT_EQ(GrantFirst().value().valid_for, 392ms);
  EXPECT_FALSE(candidates.Answer(second, Lease{EpochTs(3), now + 400ms}));
}

TEST_F(CandidatesTest, AClosedStreamIsNoResignation) {
  GrantFirst();
  candidates.Remove(kFirst);
  EXPECT_EQ(ChosenAt(399ms), kFirst);
  EXPECT_EQ(ChosenAt(400ms), kSecond);
}

TEST_F(CandidatesTest, AResignationHandsOverAtOnce) {
  GrantFirst();
  candidates.Resign(first, election, around);
  candidates.Remove(kFirst);
  EXPECT_EQ(ChosenAt(0ms), kSecond);
}

TEST_F(CandidatesTest, AClientThatIsSilentForItsTtlIsPassedOver) {
  EXPECT_EQ(ChosenAt(499ms), kFirst);
  EXPECT_EQ(ChosenAt(500ms), kSecond);
}

}  // namespace
}  // namespace epochcast::core
