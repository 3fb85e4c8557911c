#include "absl/strings/str_split.h"
#include "core/broadcast/logs/eraser.h"
#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/logs/retention.h"
#include "core/broadcast/publishing/admission.h"
#include "core/broadcast/reading/cursor.h"
#include "core/broadcast/reading/page_reader.h"
#include "core/broadcast/replication/floor_transfer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/memory_store.h"

namespace epochcast::core {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr OriginId kX(100);
constexpr OriginId kY(200);

Frontier Through(uint64_t x, uint64_t y) { return Frontier({{kX, Seq(x)}, {kY, Seq(y)}}); }

// One payload per word.
std::string BodyOf(const std::string& words) {
  std::string body;
  for (const std::string& word : std::vector<std::string>(absl::StrSplit(words, ' '))) AppendPayload(word, body);
  return body;
}

struct BatchOptions {
  uint64_t first_number = 0;  // Of the publisher "p".
  std::string topic;
  Frontier after;
};

// The logs of one member of three, on a store whose syncs the test controls.
struct Member {
  void Receive(OriginId origin, const std::string& words, const BatchOptions& options = {}) {
    const std::string body = BodyOf(words);
    BatchBuilder builder;
    builder.Add(options.topic, options.first_number == 0 ? "" : PublisherOfId("p"), options.first_number,
                static_cast<uint32_t>(*CountPayloads(body)), body);
    logs.Append(builder.Seal(origin, logs[origin].tip, options.after, ++moment.wall_micros), out.write);
  }
  void Sync() {
    logs.Settle();
    logs.Record(/*deliveries_wanted=*/true, out.write);
    membership.roster().FinishWrite(moment.now, out);
    store.Apply(out.write);
    membership.OnSynced(out.write.id);
    logs.OnSynced(std::exchange(out, {}).write.id);
  }
  void Deliver(OriginId origin, const std::string& words, const BatchOptions& options = {}) {
    Receive(origin, words, options);
    logs.Commit(origin, logs[origin].tip.seq);
    Sync();
  }
  void Trim(const Frontier& floor) {
    logs.RaiseFloor(floor);
    eraser.Step(moment, out);
    Sync();
  }
  std::vector<std::string> Read(Frontier from, const std::vector<std::string>& topics = {}) const {
    PageReader reader(config, logs, index, {ClusterId(1), *TopicFilter::From(topics)}, std::move(from));
    Page page;
    while (reader.Read(logs.delivered(), page)) {
    }
    EXPECT_EQ(reader.at(), logs.delivered());
    std::vector<std::string> payloads;
    for (Slice& slice : page.slices) {
      while (!slice.body.empty()) payloads.emplace_back(TakePayload(slice.body));
    }
    return payloads;
  }

  std::optional<uint64_t> retain_bytes;
  std::optional<Duration> retain_age;
  Config config{.members = {"a", "b", "c"},
                .self = Slot(1),
                .boot_id = BootId(77),
                .retain_bytes = retain_bytes,
                .retain_age = retain_age};
  Moment moment{Instant(10s)};
  MemoryStore store;
  NodeEffects out;
  Membership membership{config, Lane::kReplicate, {100ms, 2s}, store, moment};
  Logs logs{config, store, membership.roster()};
  RunIndex index{store};
  Eraser eraser{config, store, membership.roster(), logs, moment.now};
};

TEST(Batch, IsUnsoundAfterAChangeToAnyByte) {
  BatchBuilder builder;
  builder.Add("topic", PublisherOfId("p"), 4, 2, BodyOf("one two"));
  const BatchPtr batch = builder.Seal(kX, {Seq(7), 500, 9}, Through(0, 3), 1234);
  ASSERT_TRUE(IsSound(*batch));

  const std::string bytes = batch->SerializeAsString();
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 1;
    internal::Batch parsed;
    EXPECT_FALSE(parsed.ParseFromString(changed) && IsSound(parsed)) << "byte " << i;
  }
}

TEST(Copies, CommitWhatAMajorityOfVotersHasSyncedOrAnyPeerDelivered) {
  const Config config{.members = {"a", "b", "c", "d"}, .self = Slot(1)};
  Copies copies;
  const auto report = [&](uint32_t slot, uint64_t synced, uint64_t delivered) {
    internal::LogEntry entry;
    entry.set_origin(kX.value());
    entry.set_synced(synced);
    entry.set_settled(delivered);
    copies.Record(Slot(slot), entry);
  };
  report(2, 9, 0);
  EXPECT_EQ(copies.Committed(kX, Seq(9), config.everyone(), config), Seq(0)) << "half is no majority";
  report(3, 5, 0);
  EXPECT_EQ(copies.Committed(kX, Seq(9), config.everyone(), config), Seq(5));
  EXPECT_EQ(copies.Committed(kX, Seq(9), config.everyone() - SlotSet::Of(Slot(3)), config), Seq(0));
  report(2, 9, 8);
  EXPECT_EQ(copies.Committed(kX, Seq(9), config.everyone(), config), Seq(8));
}

TEST(Logs, DeliverOnlyAfterTheCommitTheDependenciesAndTheSync) {
  Member node;
  node.Deliver(kX, "reply", {.after = Through(0, 1)});
  node.Receive(kY, "question");
  node.Sync();
  EXPECT_EQ(node.logs.settled(), Frontier());

  node.logs.Commit(kY, Seq(1));
  node.logs.Settle();
  EXPECT_EQ(node.logs.delivered(), Frontier());
  node.Sync();
  EXPECT_THAT(node.Read({}), ElementsAre("question", "reply"));
}

TEST(Logs, RecoverWithoutReadingABatch) {
  Member node;
  node.Deliver(kX, "one two");
  node.Receive(kX, "three");
  node.Sync();
  Write erase_batches;
  erase_batches.EraseRange(keys::Of(keys::Kind::kHeader), "Z");
  node.store.Apply(erase_batches);

  const Logs recovered(node.config, node.store, node.membership.roster());
  EXPECT_EQ(recovered.delivered(), Through(2, 0));
  EXPECT_EQ(recovered[kX].synced.seq, Seq(3));
  EXPECT_THROW(recovered.batches().Peek({kX, Seq(1)}), MemoryStore::Damage);
}

TEST(PageReader, SkipsACopyExactlyWhenTheCursorCoversAnother) {
  Member node;
  node.Deliver(kX, "1 2 3", {.first_number = 1});
  node.Deliver(kY, "2 3 4", {.first_number = 2, .after = Through(1, 0)});

  EXPECT_THAT(node.Read({}), ElementsAre("1", "2", "3", "4"));
  EXPECT_THAT(node.Read(Through(2, 0)), ElementsAre("3", "4"));
  EXPECT_THAT(node.Read(Through(1, 1)), ElementsAre("3", "4"));
  EXPECT_THAT(node.Read(Through(1, 3)), IsEmpty());
}

TEST(PageReader, FiltersTopicsAndStillAdvances) {
  Member node;
  node.Deliver(kX, "a", {.topic = "orders.new"});
  node.Deliver(kX, "b", {.topic = "orders"});
  node.Deliver(kX, "c", {.topic = "users"});

  EXPECT_THAT(node.Read({}, {"orders.*"}), ElementsAre("a"));
  EXPECT_THAT(node.Read({}, {"orders", "users"}), ElementsAre("b", "c"));
  // Of nested prefixes the shortest counts, although a longer one sorts nearer to the topic.
  EXPECT_THAT(node.Read({}, {"v*", "orders.a*", "o*", "orders.b*", "a*"}), ElementsAre("a", "b"));
  EXPECT_FALSE(TopicFilter::From({"*.new"}).ok());
}

TEST(Eraser, KeepsWhatProvesACopyOfAnErasedMessage) {
  Member node;
  node.Deliver(kX, "1", {.first_number = 1});
  node.Deliver(kX, "2", {.first_number = 2});
  node.Trim(Through(2, 0));
  node.Deliver(kY, "1 2 3", {.first_number = 1});

  EXPECT_EQ(node.logs[kX].base.seq, Seq(2));
  EXPECT_THAT(node.Read(node.logs.floor()), ElementsAre("3"));
}

TEST(Eraser, LeavesABatchThatTheFloorCuts) {
  Member node;
  node.Deliver(kX, "1 2 3");
  node.Trim(Through(2, 0));
  EXPECT_THAT(node.Read(node.logs.floor()), ElementsAre("3"));
}

TEST(Eraser, ForgetsAPublisherOnlyOnceItIsWhollyErasedAndADayOld) {
  Member node;
  const auto known_after = [&](Duration wait) {
    node.moment.now += wait;
    node.moment.wall_micros += wait.count();
    node.Trim(node.logs.floor());
    return !node.index.Find(PublisherOfId("p"), 1).empty();
  };
  node.Deliver(kX, "1", {.first_number = 1});
  node.Deliver(kX, "2", {.first_number = 2});
  node.Trim(Through(1, 0));
  EXPECT_TRUE(known_after(25h));

  node.Deliver(kX, "3", {.first_number = 3});
  node.Trim(Through(3, 0));
  EXPECT_TRUE(known_after(23h));
  EXPECT_FALSE(known_after(2h));
}

TEST(FloorTransfer, BringsTheBasesAndTheIndexBelowThemInParts) {
  Member peer;
  peer.Deliver(kX, "1 2", {.first_number = 1});
  peer.Deliver(kY, "3", {.first_number = 3, .after = Through(2, 0)});
  peer.Trim(Through(2, 1));

  Member laggard;
  FloorTransfer transfer(laggard.config, laggard.logs);
  for (int part = 0; part < 2; ++part) {
    EXPECT_EQ(laggard.logs.floor(), Frontier());
    const internal::FloorRequest request = *transfer.Step(Slot(2), laggard.moment.now);
    transfer.OnPart(Slot(2), ServeFloor(request, peer.logs, peer.store, /*max_entries=*/1), laggard.out);
    laggard.Sync();
  }
  laggard.Deliver(kX, "3 4", {.first_number = 3});
  EXPECT_THAT(laggard.Read(laggard.logs.floor()), ElementsAre("4"));
}

TEST(Retention, KeepsAtLeastItsSizeAndLittleMore) {
  Member node{.retain_bytes = 32 * kKiB};
  Retention retention(node.config, node.store, node.logs);
  for (int i = 0; i < 200; ++i) {
    node.Deliver(kX, std::string(kKiB, 'x'));
    node.moment.now += 50ms;
    retention.Step(node.moment, node.out);
    node.Trim({});
  }
  EXPECT_GE(node.logs.kept_bytes(), 32 * kKiB);
  EXPECT_LE(node.logs.kept_bytes(), 36 * kKiB);
}

TEST(Retention, DropsByAgeAndARestartMakesNothingYoungAgain) {
  Member node{.retain_age = 1h};
  const auto restart_after = [&](Duration wait) {
    node.moment.wall_micros += wait.count();
    for (int step = 0; step < 2; ++step) {
      Retention(node.config, node.store, node.logs).Step(node.moment, node.out);
      node.Sync();
    }
  };
  node.Deliver(kX, "old");
  restart_after(0s);
  restart_after(59min);
  EXPECT_EQ(node.logs.floor(), Frontier());
  restart_after(1min);
  EXPECT_EQ(node.logs.floor(), Through(1, 0));
}

TEST(Submission, NamesTheLimitThatItBreaks) {
  const auto refusal = [](Publication publication) {
    return std::string(Submission::From(std::move(publication), {}).status().message());
  };
  const std::string body = BodyOf("x");
  EXPECT_EQ(refusal({.body = BodyOf(std::string(3 * kMiB, 'x'))}), "");
  EXPECT_THAT(refusal({.body = BodyOf(std::string(3 * kMiB + 1, 'x'))}), HasSubstr("3 MiB"));
  EXPECT_THAT(refusal({.body = body, .topic = std::string(256, 't')}), HasSubstr("255"));
  EXPECT_THAT(refusal({.body = body, .key = std::string(256, 'k')}), HasSubstr("255"));
  EXPECT_THAT(refusal({.body = body, .publisher = "p"}), HasSubstr("number"));
  EXPECT_THAT(refusal({.body = BodyOf("x y"), .key = "k"}), HasSubstr("one message"));
}

TEST(Cursor, WorksAfterARestoreOnlyWithinWhatWasKept) {
  internal::Founding founding;
  founding.set_cluster_id(2);
  founding.add_ancestors()->set_cluster_id(1);
  *founding.mutable_ancestors(0)->mutable_kept() = Through(5, 5).ToRecord();
  const auto code = [&](const std::string& text) {
    return ResolveCursor(text, Receipts::kRefused, founding).status().code();
  };

  EXPECT_EQ(code(FormatCursor(ClusterId(1), Through(5, 1))), absl::StatusCode::kOk);
  EXPECT_EQ(code(FormatCursor(ClusterId(1), Through(6, 1))), absl::StatusCode::kDataLoss);
  EXPECT_EQ(code(FormatCursor(ClusterId(3), Through(1, 1))), absl::StatusCode::kFailedPrecondition);
  EXPECT_EQ(code(CompleteStem(ReceiptStem(ClusterId(2), kX), Seq(1))), absl::StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace epochcast::core
