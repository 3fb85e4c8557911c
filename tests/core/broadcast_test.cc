#include "absl/strings/str_split.h"
#include "core/broadcast/logs/payloads.h"
#include "core/broadcast/publishing/admission.h"
#include "core/broadcast/reading/cursor.h"
#include "core/broadcast/reading/page_reader.h"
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
    builder.Add({options.topic, options.first_number == 0 ? "" : PublisherOfId("p"), options.first_number},
                static_cast<uint32_t>(*CountPayloads(body)), body);
    logs.Append(builder.Seal(origin, logs[origin].tip, options.after, {++moment.wall_micros}), out.write);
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
  std::vector<std::string> Read(const Frontier& from, const std::vector<std::string>& topics = {}) const {
    const PageReader::Options options{.topics = *TopicFilter::From(topics), .causal = true};
    PageReader reader(config, logs, order, index, options, {.cursor = {.ahead = from}, .at = from});
    Page page;
    while (reader.Read(&page)) {
    }
    EXPECT_EQ(reader.walk().at(), logs.delivered());
    std::vector<std::string> payloads;
    for (Slice& slice : page.slices) {
      while (!slice.body.empty()) payloads.emplace_back(TakePayload(slice.body));
    }
    return payloads;
  }

  Config config{.members = {"a", "b", "c"}, .self = Slot(1), .boot_id = BootId(77)};
  Moment moment{Instant(10s)};
  MemoryStore store;
  NodeEffects out;
  Membership membership{config, Lane::kReplicate, {100ms, 2s}, store, moment};
  Logs logs{config, store, membership.writes()};
  Copies copies;
  ClusterClock clock{config, membership};
  CatchUpRounds rounds{config, membership, logs, copies};
  Order order{config, store, membership, logs, copies, clock, rounds};
  RunIndex index{store, order.log()};
};

TEST(Batch, IsUnsoundAfterAChangeToAnyByte) {
  BatchBuilder builder;
  builder.Add({"topic", PublisherOfId("p"), 4, /*fence=*/6, BodyOf("name value")}, 2, BodyOf("one two"));
  const BatchPtr batch = builder.Seal(kX, {Seq(7), 500, 9}, Through(0, 3), {1234, /*era=*/4, /*forgotten_eras=*/2});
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

  const Logs recovered(node.config, node.store, node.membership.writes());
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
  EXPECT_THAT(refusal({.body = body, .headers = {{"a", std::string(8 * kKiB, 'v')}}}), HasSubstr("8 KiB"));
  EXPECT_THAT(refusal({.body = body, .headers = {{"a", "1"}, {"b", ""}, {"a", "2"}}}), HasSubstr("twice"));
  EXPECT_THAT(refusal({.body = body, .fence = "17"}), HasSubstr("not a fence"));
  EXPECT_THAT(refusal({.body = BodyOf("x y"), .key = "k"}), HasSubstr("one message"));
}

TEST(Cursor, WorksAfterARestoreOnlyWithinWhatWasKept) {
  internal::Founding founding;
  founding.set_cluster_id(2);
  founding.add_ancestors()->set_cluster_id(1);
  founding.mutable_ancestors(0)->set_kept_index(9);
  *founding.mutable_ancestors(0)->mutable_kept() = Through(5, 5).ToRecord();
  const auto code = [&](const std::string& text) {
    return ResolveCursor(text, Receipts::kRefused, founding).status().code();
  };

  EXPECT_EQ(code(FormatCursor({ClusterId(1), {Index(9)}, Through(5, 1)})), absl::StatusCode::kOk);
  EXPECT_EQ(code(FormatCursor({ClusterId(1), {Index(10)}})), absl::StatusCode::kDataLoss);
  EXPECT_EQ(code(FormatCursor({ClusterId(1), {}, Through(6, 1)})), absl::StatusCode::kDataLoss);
  EXPECT_EQ(code(FormatCursor({ClusterId(3), {}, Through(1, 1)})), absl::StatusCode::kFailedPrecondition);
  EXPECT_EQ(code(CompleteStem(ReceiptStem(ClusterId(2), kX), Seq(1))), absl::StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace epochcast::core
