#include "core/storage/migration.h"

#include "core/storage/records.h"
#include "gtest/gtest.h"
#include "tests/core/memory_store.h"

namespace epochcast::core {
namespace {

using keys::Kind;

// Among three members 18 was the third's to offer, and it is now the second's.
TEST(Migration, LeavesNoTimestampOfFormatOneForAnotherMemberToOffer) {
  MemoryStore store;
  Write old;
  internal::ElectionRecord election;
  election.set_last_ts(18);
  old.Put(keys::Of(Kind::kElection, "job"), election.SerializeAsString());
  PutNumber(Kind::kForgottenTs, 35, old);
  PutNumber(Kind::kEventualTs, 7, old);
  store.Apply(old);

  store.Apply(MigrateFromFormat1(store, {"a", "b", "c"}, Slot(1), /*wall_micros=*/1600));

  EXPECT_EQ(Load<internal::ElectionRecord>(store, keys::Of(Kind::kElection, "job")).last_ts(), 32);
  EXPECT_EQ(LoadNumber(store, Kind::kForgottenTs), 48);
  EXPECT_EQ(LoadNumber(store, Kind::kEventualTs), 1601);
}

}  // namespace
}  // namespace epochcast::core
