#include <map>
#include <random>

#include "core/membership/handshake.h"
#include "core/membership/recognition.h"
#include "core/membership/roster.h"
#include "core/membership/table_sync.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/memory_store.h"

namespace epochcast::core {
namespace {

using ::testing::HasSubstr;

Config ConfigOf(uint32_t slot) { return {.members = {"a", "b", "c"}, .self = Slot(slot)}; }

std::string RefusalOf(const internal::Hello& hello, ClusterId cluster = ClusterId(7)) {
  return std::string(CheckHello(ConfigOf(2), cluster, hello).message());
}

internal::Hello HelloOfStranger(ClusterId cluster) {
  return MakeHello({.members = {"a", "b", "c", "d"}, .self = Slot(4)}, cluster, "b");
}

TEST(Handshake, AdmitsAMemberWhetherOrNotItHasAClusterAndAStrangerOfTheSameCluster) {
  EXPECT_EQ(RefusalOf(MakeHello(ConfigOf(3), ClusterId(7), "b")), "");
  EXPECT_EQ(RefusalOf(MakeHello({.members = {"a", "b"}, .self = Slot(1)}, ClusterId(), "b")), "");
  EXPECT_EQ(RefusalOf(HelloOfStranger(ClusterId(7))), "");
}

TEST(Handshake, RefusesEachMismatchWithItsCause) {
  internal::Hello newer = MakeHello(ConfigOf(1), ClusterId(7), "b");
  newer.set_wire_version(kWireVersion + 1);

  EXPECT_THAT(RefusalOf(newer), HasSubstr("wire version"));
  EXPECT_THAT(RefusalOf(HelloOfStranger(ClusterId()), ClusterId()), HasSubstr("a, b, c, d"));
  EXPECT_THAT(RefusalOf(HelloOfStranger(ClusterId())), HasSubstr("members add"));
  EXPECT_THAT(RefusalOf(MakeHello(ConfigOf(1), ClusterId(7), "c")), HasSubstr("meant to reach \"c\""));
  EXPECT_THAT(RefusalOf(MakeHello(ConfigOf(2), ClusterId(7), "b")), HasSubstr("--name"));
  EXPECT_THAT(RefusalOf(MakeHello(ConfigOf(1), ClusterId(8), "b")), HasSubstr("0000000000000008"));
}

TEST(Handshake, OnlyAnEmptyNodeOfThatNameCanBeAdded) {
  const auto refusal = [](const std::string& name, const internal::Hello& hello) {
    return std::string(CheckNewcomer(MakeHello(ConfigOf(1), ClusterId(7), name), "host:1", hello).message());
  };
  internal::Hello restricting = MakeHello(ConfigOf(1), ClusterId(7), "d");
  restricting.set_restricts_access(true);
  internal::Hello restored = HelloOfStranger(ClusterId());
  restored.set_restored(true);

  EXPECT_EQ(refusal("d", HelloOfStranger(ClusterId())), "");
  EXPECT_THAT(refusal("e", HelloOfStranger(ClusterId())), HasSubstr("is \"d\", not e"));
  EXPECT_THAT(refusal("d", HelloOfStranger(ClusterId(7))), HasSubstr("was removed"));
  EXPECT_THAT(refusal("d", HelloOfStranger(ClusterId(8))), HasSubstr("another cluster"));
  EXPECT_THAT(refusal("d", restored), HasSubstr("backup"));
  EXPECT_THAT(std::string(CheckNewcomer(restricting, "host:1", HelloOfStranger(ClusterId())).message()),
              HasSubstr("--access"));
}

TEST(Configuration, AChangeMovesNoOtherMemberAndOnlyItsVotersCount) {
  const Configuration founded = {"a", "b", "c"};
  const Configuration removed = founded.Without(Slot(1)).Completed();
  const Configuration joining = removed.WithNewcomer("d", "host:1", EpochTs(18), EpochTs(1'000'000));
  const SlotSet c_and_d = SlotSet::Of(Slot(1)) | SlotSet::Of(Slot(3));

  EXPECT_EQ(joining.version(), founded.version() + 3);
  EXPECT_THAT(joining.names(), testing::ElementsAre("d", "b", "c"));
  EXPECT_EQ(founded.HeldByOthersIn(joining), SlotSet::Of(Slot(1)));
  EXPECT_FALSE(joining.quorum().IsMajority(c_and_d));
  EXPECT_TRUE(joining.Promoted({5, 6}).quorum().IsMajority(c_and_d));
  EXPECT_FALSE(joining.Promoted({5, 6}).former_quorum().IsMajority(c_and_d));

  internal::ConfigurationRecord record;
  joining.Promoted({5, 6}).ToRecord(record);
  EXPECT_EQ(Configuration::FromRecord(record), joining.Promoted({5, 6}));
}

constexpr Circumstances kFresh{.fresh = true, .same_cluster = true};

struct BootAt {
  uint64_t id;
  uint64_t first_write;
};

internal::Envelope From(uint64_t store, std::vector<BootAt> boots, uint64_t writes,
                        internal::Standing standing = internal::STANDING_VOTER) {
  internal::Envelope envelope;
  envelope.set_store_id(store);
  envelope.set_boot_id(boots.back().id);
  envelope.set_synced_writes(writes);
  envelope.set_standing(standing);
  for (const BootAt& boot : boots) {
    envelope.add_boots()->set_id(boot.id);
    envelope.mutable_boots()->rbegin()->set_first_write(boot.first_write);
  }
  return envelope;
}

// A peer whose store 1, in its boot 20, has reported 50 writes.
class KnownPeer : public ::testing::Test {
 protected:
  KnownPeer() { Meet(From(1, {{10, 1}, {20, 30}}, 50), kFresh, known); }

  internal::RosterRecord::Peer known;
};

TEST_F(KnownPeer, RestartsAndShutsOutItsEarlierBoot) {
  EXPECT_EQ(Meet(From(1, {{10, 1}, {20, 30}, {30, 51}}, 51), kFresh, known), Recognition::kNewBoot);
  EXPECT_EQ(Meet(From(1, {{10, 1}, {20, 30}}, 50), kFresh, known), Recognition::kStale);
}

TEST_F(KnownPeer, IsStaleIfItLostEvenOneReportedWrite) {
  EXPECT_EQ(Meet(From(1, {{10, 1}, {20, 30}, {30, 50}}, 50), kFresh, known), Recognition::kStale);
}

TEST_F(KnownPeer, StaysStaleAfterWritingPastItsOldCountUnseen) {
  EXPECT_EQ(Meet(From(1, {{10, 1}, {20, 30}, {30, 40}, {40, 900}}, 900), kFresh, known), Recognition::kStale);
  EXPECT_EQ(Meet(From(1, {{10, 1}, {31, 12}, {40, 900}}, 900), kFresh, known), Recognition::kStale);
}

internal::Envelope FromLearner(bool claims_slot) {
  internal::Envelope envelope = From(2, {{70, 1}}, 1, internal::STANDING_LEARNER);
  envelope.set_claims_slot(claims_slot);
  return envelope;
}

TEST_F(KnownPeer, IsReplacedByALearnerThatClaimsItsSlotAndCannotComeBack) {
  EXPECT_EQ(Meet(From(2, {{70, 1}}, 1), kFresh, known), Recognition::kStale);
  EXPECT_EQ(Meet(FromLearner(/*claims_slot=*/false), kFresh, known), Recognition::kApplicant);
  EXPECT_EQ(Meet(FromLearner(/*claims_slot=*/true), kFresh, known), Recognition::kNewStore);
  EXPECT_EQ(Meet(From(1, {{20, 30}, {30, 51}}, 51), kFresh, known), Recognition::kStale);
}

TEST_F(KnownPeer, IsReplacedByAVoterOfALaterGeneration) {
  internal::Envelope successor = From(2, {{70, 1}}, 1);
  successor.set_generation(1);
  EXPECT_EQ(Meet(successor, kFresh, known), Recognition::kNewStore);
  EXPECT_EQ(Meet(From(1, {{20, 30}, {30, 51}}, 51), kFresh, known), Recognition::kStale);
}

TEST_F(KnownPeer, IsNotReplacedWhileItIsHeardNorByAMessageThatMayBeLate) {
  const internal::Envelope claim = FromLearner(/*claims_slot=*/true);
  EXPECT_EQ(Meet(claim, {.fresh = true, .same_cluster = true, .known_is_heard = true}, known), Recognition::kApplicant);
  EXPECT_EQ(Meet(claim, {.same_cluster = true}, known), Recognition::kUnproven);
  EXPECT_EQ(known.store_id(), 1);
}

TEST_F(KnownPeer, IsNotJudgedWithoutItsHistory) {
  internal::Envelope envelope = From(1, {{30, 51}}, 51);
  envelope.clear_boots();
  EXPECT_EQ(Meet(envelope, kFresh, known), Recognition::kUnproven);
  EXPECT_EQ(known.boot().id(), 20);
}

// Whether member a, having shut out store 1 of b, believes that store when it calls a stale in turn.
bool BelievesAStaleAccuser(internal::Standing own_standing, bool accuser_is_quorate) {
  internal::RosterRecord record;
  record.set_standing(own_standing);
  record.add_peers();
  Meet(From(2, {{70, 1}}, 1), kFresh, *record.add_peers());
  Write write;
  write.Put(keys::Of(keys::Kind::kRoster, Lane::kControl), record.SerializeAsString());
  internal::Founding founding;
  founding.set_cluster_id(7);
  write.Put(keys::Of(keys::Kind::kFounding, Lane::kControl), founding.SerializeAsString());
  MemoryStore store;
  store.Apply(write);

  Config config = ConfigOf(1);
  config.boot_id = BootId(5);
  internal::Envelope accusation = From(1, {{10, 1}}, 1);
  accusation.set_stale_boot_id(5);
  accusation.set_quorate(accuser_is_quorate);
  NodeEffects out;
  WriteSequence writes;
  EXPECT_EQ(Roster(config, Lane::kControl, store, writes, {}).Admit(Slot(2), accusation, /*known_is_heard=*/false, out),
            Recognition::kStale);
  return out.store_is_stale;
}

TEST(Roster, TwoMembersThatTakeEachOtherForStaleDoNotStayApartForGood) {
  EXPECT_FALSE(BelievesAStaleAccuser(internal::STANDING_VOTER, /*accuser_is_quorate=*/false));
  EXPECT_TRUE(BelievesAStaleAccuser(internal::STANDING_VOTER, /*accuser_is_quorate=*/true));
  EXPECT_TRUE(BelievesAStaleAccuser(internal::STANDING_LEARNER, /*accuser_is_quorate=*/false));
}

using Table = std::map<int, int>;
using Sync = TableSync<int>;

// Sends one message from `sender` to `receiver`, and the echo back if `echoed`. Returns how many keys it carried.
int Exchange(Sync& sender, const Table& table, Sync& receiver, Table& copy, bool echoed) {
  internal::TableSpan span;
  std::vector<int> keys;
  sender.Send(Slot(2), /*heard=*/true, span, [&](int key) { keys.push_back(key); });
  if (receiver.Receive(Slot(1), span, /*echo_valid=*/true) == Sync::Span::kWhole) copy.clear();
  for (const int key : keys) {
    copy.erase(key);
    if (table.contains(key)) copy[key] = table.at(key);
  }
  receiver.Send(Slot(1), /*heard=*/true, span, [](int) {});
  if (echoed) sender.Receive(Slot(2), span, /*echo_valid=*/true);
  return static_cast<int>(keys.size());
}

TEST(TableSync, AnyOneMessageMakesUpForAllThatWereLost) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Sync sender(/*remembered_removals=*/3);
    Sync receiver(3);
    Table table;
    Table copy;
    for (int step = 0; step < 100; ++step) {
      const int key = static_cast<int>(random() % 12);
      if (table.erase(key) != 0) {
        sender.Removed(key);
      } else {
        table[key] = step;
        sender.Changed(key);
      }
      if (random() % 8 != 0) continue;
      Exchange(sender, table, receiver, copy, /*echoed=*/random() % 2 == 0);
      ASSERT_EQ(copy, table) << "seed " << seed;
    }
  }
}

TEST(TableSync, QuietEntriesCostNothingOnceEchoed) {
  Sync sender(3);
  Sync receiver(3);
  Table table;
  Table copy;
  for (int key = 0; key < 1000; ++key) sender.Changed(table[key] = key);
  EXPECT_EQ(Exchange(sender, table, receiver, copy, /*echoed=*/true), 1000);

  sender.Changed(5);
  EXPECT_EQ(Exchange(sender, table, receiver, copy, /*echoed=*/true), 1);
  EXPECT_EQ(Exchange(sender, table, receiver, copy, /*echoed=*/true), 0);
}

}  // namespace
}  // namespace epochcast::core
