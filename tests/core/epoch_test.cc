#include "core/epoch/candidates.h"
#include "core/epoch/election.h"
#include "core/epoch/eventual_sequence.h"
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
  void Step(const Bid* standing_for = nullptr) { election.Step(around, standing_for, {}, out.write); }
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
  EXPECT_EQ(election.stance().offer.value().ts, EpochTs(5));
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
  EXPECT_EQ(election.stance().offer.value().ts, EpochTs(11));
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
  EXPECT_EQ(sequence.epoch()->leader, kC);
}

TEST_F(EventualSequenceTest, JumpsAboveAFollowerButNotAboveARival) {
  around.voters = around.voters - SlotSet::Of(kC);
  EXPECT_EQ(Settle(), 0) << "c may only not have been heard yet";
  around.now += config.lease;
  EXPECT_EQ(Settle(), 2);

  Hears(kA, kC, 99);
  EXPECT_EQ(Settle(), 2);
  Hears(kA, kB, 99);
  EXPECT_EQ(Settle(), 101);
}

class CandidatesTest : public ::testing::Test {
 protected:
  static constexpr CallId kFirst{1};
  static constexpr CallId kSecond{2};

  CandidatesTest() {
    candidates.Add({kFirst, 500ms}, now);
    candidates.Add({kSecond, 5s}, now);
    candidates.Choose(now, out);
  }
  CallId ChosenAt(Duration later) { return candidates.Choose(now + later, out)->call; }
  void GrantFirst() { candidates.Answer(kFirst, 42, Lease{EpochTs(3), now + 400ms}, now, out); }

  const Instant now{10s};
  Candidates candidates;
  EpochEffects out;
};

TEST_F(CandidatesTest, AGrantEndsBeforeTheNodesLeaseAndGoesToOneClient) {
  GrantFirst();
  candidates.Answer(kSecond, 43, Lease{EpochTs(3), now + 400ms}, now, out);

  EXPECT_EQ(std::get<Grant>(out.indications.at(0).second).valid_for, 392ms);
  EXPECT_TRUE(std::holds_alternative<Waiting>(out.indications.at(1).second));
}

TEST_F(CandidatesTest, AClosedStreamIsNoResignation) {
  GrantFirst();
  candidates.Remove(kFirst);
  EXPECT_EQ(ChosenAt(399ms), kFirst);
  EXPECT_EQ(ChosenAt(400ms), kSecond);
}

TEST_F(CandidatesTest, AResignationHandsOverAtOnce) {
  GrantFirst();
  candidates.Resign(kFirst);
  EXPECT_EQ(ChosenAt(0ms), kSecond);
}

TEST_F(CandidatesTest, AClientThatIsSilentForItsTtlIsPassedOver) {
  EXPECT_EQ(ChosenAt(499ms), kFirst);
  EXPECT_EQ(ChosenAt(500ms), kSecond);
}

}  // namespace
}  // namespace epochcast::core
