#include <string>

#include "absl/strings/str_cat.h"
#include "core/broadcast/reading/cursor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"
#include "tests/sim/world/backup.h"

namespace epochcast::sim {
namespace {

using absl::StatusCode;
using internal::Command;
using testing::ElementsAre;
using testing::IsEmpty;

const Reply& Change(SimCluster& cluster, char node, core::ChangeTable change) {
  return cluster.Await(cluster.Send(node, std::move(change)));
}

std::string Raise(SimCluster& cluster, char node, uint64_t token) {
  return Change(cluster, node, {Command::VERB_RAISE_FENCE, "job", token}).fence;
}

bool Accepts(SimCluster& cluster, char node, const std::string& payload, core::Publication publication) {
  const Reply& reply = cluster.Await(cluster.Publish(node, payload, std::move(publication)));
  EXPECT_EQ(reply.status, absl::OkStatus());
  return !reply.fenced_out;
}

const Reply& ReadNamed(SimCluster& cluster, char node, const std::string& from = "") {
  return cluster.Await(cluster.Send(node, core::Subscribe{.from = from, .no_follow = true, .name = "billing"}));
}

absl::Status Save(SimCluster& cluster, char node, const Reply& read, const std::string& fence = "") {
  return *Change(cluster, node, {Command::VERB_SAVE_CURSOR, "billing", 0, read.cursor, read.name_generation, fence})
              .status;
}

core::CursorInfo Listed(SimCluster& cluster, char node) {
  return cluster.Await(cluster.Send(node, core::ListCursors{})).cursors.at(0);
}

void Rebuild(SimCluster& cluster, char node) {
  cluster[node].ReplaceStore();
  cluster.Start({&node, 1});
  cluster.RunUntilReady();
}

TEST(Fence, StopsAWriteThatADeposedHolderLeftOnACutOffNode) {
  SimCluster cluster;
  const std::string old_fence = Raise(cluster, 'C', 1);
  const Reply& causal = cluster.Send('A', core::Subscribe{.causal = true});
  EXPECT_TRUE(Accepts(cluster, 'C', "in time", {.fence = old_fence}));
  cluster.Cut("C", "AB");
  cluster.Publish('C', "late", {.publisher = "old", .first_number = 1, .fence = old_fence});

  const std::string fence = Raise(cluster, 'A', 2);
  cluster.Heal();
  cluster.RunUntilQuiet();

  EXPECT_FALSE(Accepts(cluster, 'B', "late", {.publisher = "old", .first_number = 1, .fence = old_fence}));
  EXPECT_TRUE(Accepts(cluster, 'B', "unfenced", {.publisher = "old", .first_number = 2}));
  EXPECT_TRUE(Accepts(cluster, 'B', "successor", {.fence = fence}));
  EXPECT_THAT(cluster.ReadFrom('C', "start").payloads, ElementsAre("in time", "unfenced", "successor"));
  EXPECT_THAT(causal.payloads, ElementsAre("in time", "unfenced", "successor"));
}

TEST(Fence, TheFirstCopyDecidesAlsoForOneUnderAnotherFence) {
  SimCluster cluster;
  const std::string old_fence = Raise(cluster, 'A', 1);
  const std::string fence = Raise(cluster, 'A', 2);
  cluster.RunUntilQuiet();

  const Reply& first = cluster.Publish('A', "m", {.publisher = "p", .first_number = 1, .fence = old_fence});
  const Reply& second = cluster.Publish('B', "m", {.publisher = "p", .first_number = 1, .fence = fence});

  EXPECT_EQ(cluster.Await(first).fenced_out, cluster.Await(second).fenced_out);
  EXPECT_EQ(cluster.ReadFrom('C', "start").payloads.empty(), second.fenced_out);
  EXPECT_NE(Accepts(cluster, 'C', "m", {.publisher = "p", .first_number = 1}), second.fenced_out);
}

// B has seen only the number before, so it takes the retry for a new message.
TEST(Fence, AnErasedMessageKeepsItsVerdictAndGetsNoSecondPlace) {
  for (const bool fenced : {false, true}) {
    SimCluster cluster;
    const std::string fence = Raise(cluster, 'A', 1);
    const auto trim = [&] {
      const std::string end = cluster.ReadFrom('A', "now").cursor;
      for (const char node : {'A', 'B', 'C'}) cluster.Await(cluster.Send(node, core::Trim{end}));
      cluster.RunFor(2s);
    };
    cluster.Await(cluster.Broadcast('A', "early"));
    trim();  // The first begins an era, at which B forgets the numbers that it has seen.
    const auto numbered = [&](uint64_t number) {
      return core::Publication{.publisher = "p", .first_number = number, .ordered = true, .fence = fenced ? fence : ""};
    };
    for (const uint64_t number : {1, 2, 3})
      EXPECT_TRUE(Accepts(cluster, number == 1 ? 'B' : 'A', "m", numbered(number)));
    Raise(cluster, 'A', 2);
    for (int attempt = 0; attempt < 2; ++attempt) {
      trim();

      const Reply& retry = cluster.Await(cluster.Publish('B', "m", numbered(2)));

      EXPECT_FALSE(retry.fenced_out);
      EXPECT_THAT(retry.indexes, testing::Each(0));
    }
  }
}

TEST(Fence, ARefusedKeyIsFreeAndAnAcceptedOneIsADuplicateUnderEveryFence) {
  SimCluster cluster;
  const std::string first = Raise(cluster, 'A', 1);
  const std::string second = Raise(cluster, 'A', 2);
  EXPECT_FALSE(Accepts(cluster, 'A', "refused", {.key = "k", .fence = first}));
  EXPECT_TRUE(Accepts(cluster, 'B', "accepted", {.key = "k", .fence = second}));
  const std::string third = Raise(cluster, 'C', 3);

  for (const std::string& fence : {first, second, third})
    EXPECT_TRUE(Accepts(cluster, 'C', "accepted", {.key = "k", .fence = fence}));

  EXPECT_THAT(cluster.ReadFrom('A', "start").payloads, ElementsAre("accepted"));
}

TEST(Fence, IsNeverLoweredAndADeletedOneNeverComesBack) {
  SimCluster cluster;
  const std::string fence = Raise(cluster, 'A', 5);
  EXPECT_EQ(Raise(cluster, 'B', 5), fence);
  EXPECT_THAT(Change(cluster, 'C', {Command::VERB_RAISE_FENCE, "job", 4}).status,
              StatusIs(StatusCode::kAborted, "not current"));

  EXPECT_EQ(Change(cluster, 'C', {Command::VERB_DELETE_FENCE, "job"}).status, absl::OkStatus());
  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ListFences{})).fences, IsEmpty());
  EXPECT_FALSE(Accepts(cluster, 'A', "no fence", {.fence = fence}));

  EXPECT_TRUE(Accepts(cluster, 'A', "new", {.fence = Raise(cluster, 'A', 5)}));
  EXPECT_FALSE(Accepts(cluster, 'A', "old", {.fence = fence}));
}

TEST(Fence, AMarkerFromBeforeADeletionRevivesNothing) {
  SimCluster cluster;
  Raise(cluster, 'C', 1);
  Raise(cluster, 'C', 2);
  const size_t batches = cluster['C'].disk().puts(core::keys::Kind::kBody);
  cluster.nodes().replicate_tap = [&](Slot from, Slot, const internal::Replication& message) {
    if (from == Slot(3) && !message.batches().empty()) cluster.Cut("C", "AB");
  };
  cluster.Send('C', core::ChangeTable{Command::VERB_RAISE_FENCE, "job", 1});
  cluster.RunUntil([&] { return cluster['C'].disk().puts(core::keys::Kind::kBody) > batches; });
  cluster.nodes().replicate_tap = nullptr;

  Change(cluster, 'A', {Command::VERB_DELETE_FENCE, "job"});
  cluster.Heal();
  cluster.RunUntilQuiet();

  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ListFences{})).fences, IsEmpty());
}

TEST(AgreedTable, SurvivesRetentionAndTheReplacementOfEveryMemberWithItsVerdicts) {
  SimCluster cluster;
  const std::string old_fence = Raise(cluster, 'A', 1);
  const auto numbered = [&](uint64_t number) {
    return core::Publication{.publisher = "p", .first_number = number, .fence = old_fence};
  };
  EXPECT_TRUE(Accepts(cluster, 'A', "1", numbered(1)));
  EXPECT_TRUE(Accepts(cluster, 'A', "2", numbered(2)));
  const std::string fence = Raise(cluster, 'A', 2);
  EXPECT_FALSE(Accepts(cluster, 'A', "3", numbered(3)));
  EXPECT_TRUE(Accepts(cluster, 'A', "4", {.publisher = "p", .first_number = 4}));
  const Reply& read = ReadNamed(cluster, 'A');
  ASSERT_EQ(Save(cluster, 'A', read), absl::OkStatus());
  for (const char node : {'A', 'B', 'C'})
    ASSERT_EQ(cluster.Await(cluster.Send(node, core::Trim{read.cursor})).status, absl::OkStatus());
  cluster.RunFor(1s);

  for (const char node : {'A', 'B', 'C'}) Rebuild(cluster, node);

  EXPECT_TRUE(Accepts(cluster, 'B', "1", numbered(1)));
  EXPECT_FALSE(Accepts(cluster, 'B', "3", numbered(3)));
  EXPECT_TRUE(Accepts(cluster, 'C', "5", {.fence = fence}));
  EXPECT_THAT(ReadNamed(cluster, 'C').payloads, ElementsAre("5"));
}

TEST(AgreedTable, SurvivesARestoreAfterWhichOldFencesAndSavesAreRefused) {
  SimCluster cluster;
  const std::string fence = Raise(cluster, 'A', 1);
  cluster.Await(cluster.Broadcast('A', "read"));
  const Reply& read = ReadNamed(cluster, 'A');
  ASSERT_EQ(Save(cluster, 'A', read), absl::OkStatus());
  const uint64_t last_kept = cluster.Await(cluster.Publish('A', "unread", {.ordered = true})).indexes.at(0);
  cluster.Await(cluster.Send('B', core::CatchUp{}));
  const Records backup = Restore(cluster['B'].disk().synced(), /*backup_id=*/7);
  for (Node& node : cluster.nodes()) node.ReplaceStore(backup);
  cluster.RunFor(3s);
  cluster.Start("ABC");
  cluster.RunUntilReady();

  EXPECT_THAT(ReadNamed(cluster, 'C').payloads, ElementsAre("unread"));
  EXPECT_THAT(Save(cluster, 'C', read), StatusIs(StatusCode::kAborted, "restored"));
  EXPECT_THAT(cluster.Await(cluster.Publish('A', "old", {.fence = fence})).status,
              StatusIs(StatusCode::kAborted, "cluster"));
  cluster.Await(cluster.Broadcast('A', "new"));
  EXPECT_THAT(cluster.ReadFrom('A', absl::StrCat(last_kept + 1)).payloads, ElementsAre("new"));
  EXPECT_THAT(cluster.ReadFrom('A', absl::StrCat(last_kept + 2)).status, StatusIs(StatusCode::kDataLoss, "index"));
}

TEST(AgreedTable, RefusesOneRowTooManyUntilOneIsDeleted) {
  SimCluster cluster({.nodes = 1});
  const auto set = [&](size_t name) -> const Reply& {
    return cluster.Send(
        'A', core::ChangeTable{.verb = Command::VERB_SET_CURSOR, .name = absl::StrCat(name), .cursor = "start"});
  };
  for (size_t name = 1; name < core::kMaxRowsOfAKind; ++name) name % 500 == 0 ? cluster.Await(set(name)) : set(name);
  cluster.RunFor(100ms);
  EXPECT_EQ(cluster.Await(set(0)).status, absl::OkStatus());
  EXPECT_EQ(cluster.Await(cluster.Send('A', core::ListCursors{})).cursors.size(), core::kMaxRowsOfAKind);

  EXPECT_THAT(cluster.Await(set(core::kMaxRowsOfAKind)).status, StatusIs(StatusCode::kResourceExhausted, "10000"));
  Change(cluster, 'A', {Command::VERB_DELETE_CURSOR, "1"});
  EXPECT_EQ(cluster.Await(set(core::kMaxRowsOfAKind)).status, absl::OkStatus());
}

TEST(NamedCursor, StartsWhereItWasSavedAndNeverGoesBackByASave) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "before"));
  const Reply& early = ReadNamed(cluster, 'A', "now");
  cluster.Await(cluster.Broadcast('A', "one"));
  cluster.Await(cluster.Broadcast('A', "two"));
  cluster.RunFor(3s);
  EXPECT_EQ(Listed(cluster, 'B').lag, 2);
  EXPECT_GT(Listed(cluster, 'B').behind, 2s);

  const Reply& late = ReadNamed(cluster, 'B', "start");
  EXPECT_THAT(late.payloads, ElementsAre("one", "two"));
  EXPECT_EQ(Save(cluster, 'C', late), absl::OkStatus());
  EXPECT_EQ(Save(cluster, 'A', early), absl::OkStatus());

  EXPECT_EQ(Listed(cluster, 'B').lag, 0);
  EXPECT_EQ(ReadNamed(cluster, 'A').cursor, late.cursor);
}

TEST(NamedCursor, ASaveFromBeforeASetOrADeletionOrUnderAnOldFenceIsRefused) {
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "one"));
  const Reply& before_set = ReadNamed(cluster, 'A');
  Change(cluster, 'B', {.verb = Command::VERB_SET_CURSOR, .name = "billing", .cursor = "start"});
  EXPECT_THAT(Save(cluster, 'A', before_set), StatusIs(StatusCode::kAborted, "was set"));

  const Reply& read = ReadNamed(cluster, 'A');
  EXPECT_THAT(read.payloads, ElementsAre("one"));
  const std::string old_fence = Raise(cluster, 'A', 1);
  const std::string fence = Raise(cluster, 'B', 2);
  EXPECT_THAT(Save(cluster, 'A', read, old_fence), StatusIs(StatusCode::kAborted, "fence"));
  EXPECT_EQ(Save(cluster, 'A', read, fence), absl::OkStatus());

  Change(cluster, 'B', {Command::VERB_DELETE_CURSOR, "billing"});
  EXPECT_THAT(Save(cluster, 'A', read), StatusIs(StatusCode::kAborted, "deleted"));
  EXPECT_THAT(cluster.Await(cluster.Send('A', core::ListCursors{})).cursors, IsEmpty());
}

TEST(NamedCursor, CannotBeSetPastTheEnd) {
  SimCluster cluster;
  EXPECT_THAT(Change(cluster, 'A', {Command::VERB_SET_CURSOR, "billing", 0, "99999"}).status,
              StatusIs(StatusCode::kInvalidArgument, "past the end"));
}

TEST(NamedCursor, OfACausalReaderCountsWithAllThatItCoversAgainstATrim) {
  SimCluster cluster;
  ReadNamed(cluster, 'A');
  cluster.RunFor(1s);
  Reply read = ReadNamed(cluster, 'A');
  const Reply& causal = cluster.Send('A', core::Subscribe{.causal = true});
  cluster.RunFor(10ms);
  cluster.Broadcast('A', "one");
  cluster.Broadcast('B', "two");
  cluster.RunUntil([&] { return causal.payloads.size() == 2; });
  read.cursor = causal.cursor;
  ASSERT_FALSE(core::ParseCursor(read.cursor)->ahead.empty());
  ASSERT_EQ(Save(cluster, 'A', read), absl::OkStatus());

  EXPECT_EQ(cluster.Await(cluster.Send('B', core::Trim{read.cursor})).status, absl::OkStatus());

  cluster.Await(cluster.Broadcast('A', "unread"));
  const std::string end = cluster.ReadFrom('B', "now").cursor;
  EXPECT_THAT(cluster.Await(cluster.Send('B', core::Trim{end})).status,
              StatusIs(StatusCode::kFailedPrecondition, "billing"));
}

TEST(NamedCursor, IsPassedByATrimOnlyByForceAndItsReaderIsTold) {
  SimCluster cluster;
  ReadNamed(cluster, 'A');
  cluster.Await(cluster.Broadcast('A', "unread"));
  const std::string end = cluster.ReadFrom('A', "now").cursor;

  EXPECT_THAT(cluster.Await(cluster.Send('B', core::Trim{end})).status,
              StatusIs(StatusCode::kFailedPrecondition, "billing"));
  EXPECT_EQ(cluster.Await(cluster.Send('B', core::Trim{end, /*force=*/true})).status, absl::OkStatus());

  EXPECT_THAT(ReadNamed(cluster, 'B').status, StatusIs(StatusCode::kOutOfRange, "no longer kept"));
  EXPECT_LT(Listed(cluster, 'B').margin, 0);
}

}  // namespace
}  // namespace epochcast::sim
