#include "tests/checkers/checkers.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace epochcast::checkers {
namespace {

using ::testing::StartsWith;

// The first letter of a payload is its topic.
class BroadcastChecker : public testing::Test {
 protected:
  // Each message is acknowledged before the next is sent.
  PublisherLog& Publish(const std::vector<std::string>& payloads) {
    PublisherLog& log = history_.publishers.emplace_back();
    for (const std::string& payload : payloads) {
      log.messages.push_back(
          {.payload = payload, .topic = payload.substr(0, 1), .sent = ++now_, .acknowledged = ++now_});
    }
    return log;
  }

  ReaderLog& Read(const std::vector<std::string>& payloads) {
    ReaderLog& log = history_.readers.emplace_back(ReaderLog{.name = "reader", .opened = ++now_, .started = ++now_});
    for (const std::string& payload : payloads) log.deliveries.push_back({payload, payload.substr(0, 1)});
    return log;
  }

  std::string Verdict() const { return std::string(Check(history_).message()); }

  BroadcastHistory history_;
  Time now_{};
};

TEST_F(BroadcastChecker, AllowsConcurrentMessagesInAnyOrder) {
  Publish({"a1", "a2"});
  Publish({"b1"});
  Read({"a1", "a2", "b1"}).complete = true;
  Read({"b1", "a1", "a2"}).complete = true;
  Read({"a1"});
  EXPECT_EQ(Verdict(), "");
}

TEST_F(BroadcastChecker, FindsALostMessage) {
  Publish({"a1", "a2"});
  Read({"a1"}).complete = true;
  EXPECT_EQ(Verdict(), "B1: reader never got the acknowledged 'a2'");
}

TEST_F(BroadcastChecker, AllowsAMessageInDoubtEverywhereOrNowhere) {
  Publish({"a1"}).messages[0].acknowledged.reset();
  Read({}).complete = true;
  EXPECT_EQ(Verdict(), "");
  Read({"a1"});
  EXPECT_THAT(Verdict(), StartsWith("B2"));
}

TEST_F(BroadcastChecker, FindsWhatShouldNotHaveCome) {
  Published& message = Publish({"a1"}).messages[0];
  ReaderLog& reader = Read({"a2"});
  EXPECT_EQ(Verdict(), "B3: reader got 'a2' on 'a', which nobody broadcast");
  reader.deliveries = {{"a1", "b"}};
  EXPECT_EQ(Verdict(), "B3: reader got 'a1' on 'b', which was broadcast on another topic");
  reader.deliveries = {{"a1", "a"}};
  reader.topics = {"b*"};
  EXPECT_EQ(Verdict(), "B3: reader got 'a1' on 'a', which its filter leaves out");
  message.refused = true;
  EXPECT_EQ(Verdict(), "B3: reader got 'a1' on 'a', which was refused");
}

TEST_F(BroadcastChecker, FindsARepeatAndSaysWhereItCameFrom) {
  Publish({"a1"});
  Read({"a1", "a1"}).resumptions = {{"n1", 0}, {"n2", 1}};
  EXPECT_EQ(Verdict(), "B3: reader got 'a1' as delivery 1 from n1 and as delivery 2 from n2");
}

TEST_F(BroadcastChecker, FindsAPublishersMessagesSwapped) {
  Publish({"a1", "a2"});
  Read({"a2", "a1"});
  EXPECT_THAT(Verdict(), StartsWith("B4"));
}

TEST_F(BroadcastChecker, FollowsAfterThroughAFilteredMessage) {
  Publish({"a1"});
  Publish({"b1"}).messages[0].after = {"a1"};
  Publish({"a2"}).messages[0].after = {"b1"};
  Read({"a2", "a1"}).topics = {"a"};
  EXPECT_THAT(Verdict(), StartsWith("B4"));
}

TEST_F(BroadcastChecker, FindsAReplyBeforeWhatItsClientHadRead) {
  Publish({"a1"});
  Publish({"b1"});
  Read({"a1", "b1"});
  Published& reply = Publish({"c1"}).messages[0];
  Read({"a1", "c1", "b1"});
  reply.after_reading = {.reader = 0, .count = 1};
  EXPECT_EQ(Verdict(), "");
  reply.after_reading = {.reader = 0, .count = 2};
  EXPECT_THAT(Verdict(), StartsWith("B4"));
}

TEST_F(BroadcastChecker, RetentionExcusesALateStartButNoGap) {
  Publish({"a1", "a2", "a3", "a4"});
  Read({"a2", "a3"});
  EXPECT_THAT(Verdict(), StartsWith("B5"));
  history_.retention = true;
  EXPECT_EQ(Verdict(), "");
  Read({"a2", "a4"});
  EXPECT_THAT(Verdict(), StartsWith("B5"));
}

TEST_F(BroadcastChecker, FindsAGapReportedWithoutRetention) {
  Read({}).told_of_gap = true;
  EXPECT_THAT(Verdict(), StartsWith("B5"));
}

TEST_F(BroadcastChecker, NowLiesBetweenTheCallAndItsFirstResponse) {
  Publish({"a1"});
  ReaderLog& reader = Read({"a1"});
  reader.from = ReaderLog::From::kNow;
  reader.complete = true;
  EXPECT_THAT(Verdict(), StartsWith("B5"));
  reader.deliveries.clear();
  EXPECT_EQ(Verdict(), "");
  Publish({"b1"});
  EXPECT_THAT(Verdict(), StartsWith("B1"));
}

TEST_F(BroadcastChecker, FindsACaughtUpMarkThatCameEarly) {
  Publish({"a1", "a2"});
  ReaderLog& reader = Read({"a1", "a2"});
  reader.caught_up = {{.asked = now_, .deliveries = 2}};
  EXPECT_EQ(Verdict(), "");
  reader.caught_up = {{.asked = now_, .deliveries = 1}};
  EXPECT_THAT(Verdict(), StartsWith("B5"));
}

std::string Verdict(const EpochHistory& history) { return std::string(Check(history).message()); }

TEST(EpochChecker, AllowsARepeatOnlyAfterNoLeaderOrInANewStream) {
  const Shown epoch{.ts = 4, .leader = "n1"};
  const Shown reopened{.ts = 4, .leader = "n1", .opens_stream = true};
  EXPECT_EQ(Verdict({.watches = {{.shown = {epoch, {}, epoch, reopened}}}}), "");
  EXPECT_THAT(Verdict({.watches = {{.shown = {epoch, epoch}}}}), StartsWith("E1"));
}

TEST(EpochChecker, FindsALeaderThatTakesUpALapsedTimestampAgain) {
  const Shown epoch{.ts = 4, .leader = "n1"};
  const Shown reopened{.ts = 4, .leader = "n1", .opens_stream = true};
  EXPECT_EQ(Verdict({.watches = {{.node = "n2", .shown = {epoch, {}, epoch}}}}), "");
  EXPECT_EQ(Verdict({.watches = {{.node = "n1", .shown = {epoch, {}, reopened}}}}), "");
  EXPECT_THAT(Verdict({.watches = {{.node = "n1", .shown = {epoch, {}, epoch}}}}), StartsWith("E1"));
}

TEST(EpochChecker, FindsATimestampThatFalls) {
  EXPECT_THAT(Verdict({.watches = {{.shown = {{.ts = 4}, {}, {.ts = 2, .opens_stream = true}}}}}), StartsWith("E1"));
}

TEST(EpochChecker, FindsTwoLeadersOrHoldersUnderOneTimestamp) {
  const WatchLog first{.election = "job", .shown = {{.ts = 4, .leader = "n1", .holder = "x"}}};
  const WatchLog moved{.election = "job", .shown = {{.ts = 4, .leader = "n2", .holder = "x"}}};
  const WatchLog second{.election = "job", .shown = {{.ts = 4, .leader = "n1", .holder = "y"}}};
  EXPECT_EQ(Verdict({.watches = {first, moved}}), "");
  EXPECT_THAT(Verdict({.watches = {first, second}}), StartsWith("E1"));
  EXPECT_THAT(Verdict({.watches = {{.shown = first.shown}, {.shown = moved.shown}}}), StartsWith("E1"));
  EXPECT_THAT(Verdict({.watches = {first}, .tenures = {{"job", "y", 4}}}), StartsWith("E1"));
}

TEST(EpochChecker, FindsSettledNodesThatDisagreeOrHaveNoEpoch) {
  const WatchLog first{.shown = {{.ts = 4}}, .settled = true};
  EXPECT_EQ(Verdict({.watches = {first, first, {.shown = {{.ts = 2}}}}}), "");
  EXPECT_THAT(Verdict({.watches = {first, {.shown = {{.ts = 2}}, .settled = true}}}), StartsWith("E2"));
  EXPECT_THAT(Verdict({.watches = {{.shown = {Shown{}}, .settled = true}}}), StartsWith("E2"));
}

TEST(EpochChecker, FindsAHolderThatLostThoughItCouldReachASoundNode) {
  const Tenure tenure{"job", "x", 4, Time(10), Time(20)};
  EXPECT_EQ(Verdict({.tenures = {tenure}, .fair_spells = {{Time(12), Time(20)}, {Time(21), Time(30)}}}), "");
  EXPECT_THAT(Verdict({.tenures = {tenure}, .fair_spells = {{Time(12), Time(21)}}}), StartsWith("E6"));
}

TEST(EpochChecker, FindsHoldersThatOverlapOrTokensThatDoNotRise) {
  const Tenure first{"job", "x", 4, Time(10), Time(20)};
  EXPECT_EQ(Verdict({.tenures = {{"job", "y", 5, Time(21), Time(30)}, first, {"other", "z", 1, Time(0), Time(99)}}}),
            "");
  EXPECT_THAT(Verdict({.tenures = {first, {"job", "y", 5, Time(19), Time(30)}}}), StartsWith("E3"));
  EXPECT_THAT(Verdict({.tenures = {first, {"job", "y", 4, Time(21), Time(30)}}}), StartsWith("E3"));
}

}  // namespace
}  // namespace epochcast::checkers
