#include "client/logic/outbox.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/logic/request_limits.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace epochcast::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Shows each publication as "publisher#number" or "key=K", then its payloads, then what it follows.
std::string Show(const v1::Publication& publication) {
  std::string text = publication.key().empty() ? absl::StrCat(publication.publisher(), "#", publication.first_number())
                                               : absl::StrCat("key=", publication.key());
  for (const std::string& payload : publication.payloads()) absl::StrAppend(&text, " ", payload);
  for (const std::string& cursor : publication.after()) absl::StrAppend(&text, " >", cursor);
  for (const v1::Position& at : publication.after_positions()) absl::StrAppend(&text, " >", at.origin(), ":", at.seq());
  if (publication.after_index() != 0) absl::StrAppend(&text, " >@", publication.after_index());
  return text;
}

class OutboxTest : public ::testing::Test {
 protected:
  void Add(const std::string& payload, const BroadcastOptions& options = {}) { outbox_.Add(payload, options, now_); }

  // All that the outbox wants to send now, on a new stream if the last has ended.
  std::vector<std::string> Send() {
    if (!std::exchange(open_, true)) outbox_.OnStreamOpened(now_);
    std::vector<std::string> shown;
    for (v1::BroadcastStreamRequest request; outbox_.NextRequest(request);) {
      for (const v1::Publication& publication : request.publications()) shown.push_back(Show(publication));
    }
    return shown;
  }

  bool Acknowledge(uint32_t count, uint64_t origin = 7, uint64_t first_seq = 1) {
    v1::BroadcastStreamResponse response;
    v1::Acknowledgement& run = *response.add_acknowledgements();
    run.set_origin(origin);
    run.set_first_seq(first_seq);
    run.set_count(count);
    return outbox_.OnAcknowledged(response, now_);
  }

  Outbox::Failure End(const absl::Status& status) {
    open_ = false;
    return outbox_.OnStreamEnded(status, now_);
  }
  size_t Break() { return End(absl::UnavailableError("no majority")).count; }

  absl::Time now_ = absl::FromUnixSeconds(1000);
  Outbox outbox_{Failover({"a", "b", "c"}, 0, absl::Seconds(10), now_), "p"};
  bool open_ = false;
};

TEST_F(OutboxTest, OrderedReadsFromAnyNumberOfOriginsAreNamedByOneIndex) {
  for (uint64_t origin = 1; origin <= 500; ++origin) outbox_.NoteRead(origin, 1, /*index=*/2 * origin);
  Add("a");
  EXPECT_THAT(Send(), ElementsAre("p0#1 a >@1000"));
  Add("b");
  EXPECT_THAT(Send(), ElementsAre("p0#2 b"));
  ASSERT_EQ(Break(), 0);
  EXPECT_THAT(Send(), ElementsAre("p0#1 a b >@1000"));
}

TEST_F(OutboxTest, FoldedPositionsGiveWayToAnIndexThatOnlyTheNextStreamNames) {
  outbox_.NoteRead(3, 5);
  outbox_.NoteRead(4, 9);
  Add("a");
  ASSERT_THAT(Send(), ElementsAre("p0#1 a >3:5 >4:9"));
  v1::BroadcastStreamResponse response;
  response.mutable_folded()->set_index(40);
  for (const uint64_t origin : {3, 4}) {
    v1::Position& covered = *response.mutable_folded()->add_positions();
    covered.set_origin(origin);
    covered.set_seq(5);
  }
  ASSERT_TRUE(outbox_.OnAcknowledged(response, now_));
  Add("b");
  EXPECT_THAT(Send(), ElementsAre("p0#2 b"));
  ASSERT_EQ(Break(), 0);
  EXPECT_THAT(Send(), ElementsAre("p0#1 a b >4:9 >@40"));
}

TEST_F(OutboxTest, BatchesWhatWaitsAndNumbersAroundKeys) {
  Add("a");
  Add("b");
  Add("c", {.key = "k"});
  Add("d");
  Add("e", {.topic = "t"});
  Add("f", {.topic = "t", .after = {"cursor"}});
  Add("g", {.topic = "t", .after = {"cursor"}});
  EXPECT_THAT(Send(), ElementsAre("p0#1 a b", "key=k c", "p0#3 d", "p0#4 e", "p0#5 f g >cursor"));
  EXPECT_THAT(Send(), IsEmpty());
}

TEST_F(OutboxTest, NoRequestPassesTheLimitOfGrpc) {
  const BroadcastOptions most_after{.after = {std::string(500 << 10, 'c')}};
  ASSERT_TRUE(CheckBroadcast("", most_after).ok());
  Add(std::string(255 << 10, 'x'));
  Add(std::string(kMaxPayloadSize, 'x'), most_after);
  for (int i = 0; i < 20'000; ++i) Add("", {.topic = std::string(255, 't'), .key = std::string(255, 'k')});
  int carried = 0;
  for (v1::BroadcastStreamRequest request; outbox_.NextRequest(request);) {
    EXPECT_LT(request.ByteSizeLong(), 4 << 20);
    carried += request.publications_size();
  }
  EXPECT_EQ(carried, 20'002);
}

TEST_F(OutboxTest, ResendsTheUnacknowledgedToTheNextNodeUnderTheSameNumbers) {
  for (const char* payload : {"a", "b", "c"}) Add(payload);
  Send();
  ASSERT_TRUE(Acknowledge(1));
  Add("d");
  EXPECT_EQ(Break(), 0);
  EXPECT_EQ(outbox_.failover().endpoint(), 1);
  EXPECT_THAT(Send(), ElementsAre("p0#2 b c d >7:1"));
}

TEST_F(OutboxTest, AnOpenStreamNamesOnlyWhatWasReadSince) {
  outbox_.NoteRead(1, 10);
  outbox_.NoteRead(2, 20);
  Add("a");
  EXPECT_THAT(Send(), ElementsAre("p0#1 a >1:10 >2:20"));
  ASSERT_TRUE(Acknowledge(1));
  outbox_.NoteRead(1, 9);
  outbox_.NoteRead(2, 21);
  Add("b");
  EXPECT_THAT(Send(), ElementsAre("p0#2 b >2:21"));
  Break();
  EXPECT_THAT(Send(), ElementsAre("p0#2 b >1:10 >2:21 >7:1"));
}

TEST_F(OutboxTest, RejectsAnAcknowledgementOfWhatWasNotSent) {
  Add("a");
  Send();
  Add("b");
  EXPECT_FALSE(Acknowledge(2));
  EXPECT_EQ(outbox_.size(), 2);
}

TEST_F(OutboxTest, ARefusalFailsOneMessageAndRenumbersThoseThatCannotBeStored) {
  Add("a", {.after = {"bad"}});
  Add("b");
  Add("c");
  Send();
  const Outbox::Failure failure = End(absl::InvalidArgumentError("malformed"));
  EXPECT_EQ(failure.count, 1);
  EXPECT_EQ(failure.status, absl::InvalidArgumentError("malformed"));
  EXPECT_THAT(Send(), ElementsAre("p1#1 b"));
  ASSERT_TRUE(Acknowledge(1));
  EXPECT_THAT(Send(), ElementsAre("p1#2 c"));
}

TEST_F(OutboxTest, AMessageInDoubtKeepsItsIdentityThroughARefusal) {
  Add("a");
  Add("b");
  Add("c", {.key = "k"});
  Send();
  Break();
  Add("d");
  Send();
  EXPECT_THAT(End(absl::FailedPreconditionError("no")).status.ToString(), HasSubstr("may still be delivered"));
  EXPECT_THAT(Send(), ElementsAre("p0#2 b"));
  ASSERT_TRUE(Acknowledge(1));
  EXPECT_THAT(Send(), ElementsAre("key=k c", "p1#1 d"));
}

TEST_F(OutboxTest, MessagesInDoubtBehindAGapFailWithItsCause) {
  for (const char* payload : {"a", "b", "c", "d"}) Add(payload);
  Send();
  Break();
  const auto refuse = [this](const absl::Status& status) {
    Send();
    return End(status).status;
  };
  for (int node = 0; node < 3; ++node) refuse(absl::ResourceExhaustedError("full")).IgnoreError();
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(refuse(absl::FailedPreconditionError("the publisher skipped a number: 2 came, and 1 is unknown")),
              absl::ResourceExhaustedError(
                  "full (an earlier message was refused) (an earlier attempt may still be delivered)"));
  }
  EXPECT_EQ(refuse(absl::FailedPreconditionError("another cluster's")),
            absl::FailedPreconditionError("another cluster's (an earlier attempt may still be delivered)"));

  Add("e");
  const absl::Status unexplained = absl::FailedPreconditionError("the publisher skipped a number");
  EXPECT_EQ(refuse(unexplained), unexplained);
}

TEST_F(OutboxTest, ARefusedKeyLeavesTheNumbersAlone) {
  Add("a", {.key = "k"});
  Add("b");
  Send();
  EXPECT_EQ(End(absl::AlreadyExistsError("k")).count, 1);
  EXPECT_THAT(Send(), ElementsAre("p0#1 b"));
}

TEST_F(OutboxTest, TriesEveryNodeBeforeItReportsAFullDisk) {
  Add("a");
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(Send(), ElementsAre("p0#1 a"));
    EXPECT_EQ(End(absl::ResourceExhaustedError("full")).count, 0);
  }
  Send();
  EXPECT_EQ(End(absl::ResourceExhaustedError("full")).status, absl::ResourceExhaustedError("full"));
  EXPECT_TRUE(outbox_.empty());
}

TEST_F(OutboxTest, ATimeoutFailsEverythingWithItsCauseAndChangesThePublisher) {
  Add("a");
  Send();
  Add("b");
  Break();
  now_ += absl::Seconds(10);
  const Outbox::Failure failure = End(Silence());
  EXPECT_EQ(failure.count, 2);
  EXPECT_THAT(failure.status.ToString(), HasSubstr("a: no majority"));
  EXPECT_THAT(failure.status.ToString(), HasSubstr("may still be delivered"));
  Add("c");
  EXPECT_THAT(Send(), ElementsAre("p1#1 c"));
  EXPECT_EQ(Break(), 0);
}

TEST_F(OutboxTest, TakesANewPublisherAfterAnHourWithoutANumberedMessage) {
  const auto broadcast_after = [this](absl::Duration rest, const BroadcastOptions& options = {}) {
    now_ += rest;
    Add("x", options);
    const std::vector<std::string> sent = Send();
    EXPECT_TRUE(Acknowledge(1));
    return sent.at(0);
  };
  EXPECT_EQ(broadcast_after(absl::Hours(5)), "p0#1 x");
  EXPECT_EQ(broadcast_after(absl::Minutes(59)), "p0#2 x");
  EXPECT_EQ(broadcast_after(absl::Minutes(59), {.key = "k"}), "key=k x");
  EXPECT_EQ(broadcast_after(absl::Minutes(1)), "p1#1 x");
}

TEST_F(OutboxTest, WorksAgainAfterARestore) {
  outbox_.NoteRead(1, 10);
  Add("a");
  Add("b");
  Send();
  EXPECT_EQ(End(absl::DataLossError("restored")).count, 1);
  EXPECT_THAT(Send(), ElementsAre("p1#1 b"));
}

TEST_F(OutboxTest, ALostCursorOfTheCallersDoesNotEraseCausalOrder) {
  outbox_.NoteRead(1, 10);
  Add("a", {.after = {"lost"}});
  Add("b");
  Send();
  EXPECT_EQ(End(absl::DataLossError("restored")).count, 1);
  EXPECT_THAT(Send(), ElementsAre("p1#1 b >1:10"));
}

TEST(RecyclingQueue, KeepsItsOrderWhileItWrapsAndGrows) {
  RecyclingQueue<int> queue;
  int pushed = 0;
  for (int popped = 0; popped < 100; ++popped) {
    queue.PushBack() = pushed++;
    queue.PushBack() = pushed++;
    ASSERT_EQ(queue[0], popped);
    ASSERT_EQ(queue[queue.size() - 1], pushed - 1);
    queue.PopFront();
  }
}

}  // namespace
}  // namespace epochcast::client
