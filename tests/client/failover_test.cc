// Choosing a node, and going on where the last one left off.
#include "client/logic/failover.h"

#include "client/logic/epoch_filter.h"
#include "client/logic/resume_point.h"
#include "gtest/gtest.h"

namespace epochcast::client {
namespace {

class FailoverTest : public ::testing::Test {
 protected:
  absl::Status Fail(const char* cause = "down") { return failover_.OnFailure(absl::UnavailableError(cause), now_); }

  void Respond(const char* cursor, bool caught_up = false) {
    v1::SubscribeResponse response;
    response.set_cursor(cursor);
    response.set_caught_up(caught_up);
    resume_.OnResponse(response, failover_);
  }

  absl::Time now_ = absl::FromUnixSeconds(1000);
  Failover failover_{{"a", "b"}, 0, absl::Seconds(10), now_};
  ResumePoint resume_{{.from = "now", .follow = false}};
};

TEST_F(FailoverTest, PausesOnlyAfterAWholeRoundAndNeverForLong) {
  for (int round = 0; round < 100; ++round) {
    ASSERT_TRUE(Fail().ok());
    EXPECT_EQ(failover_.endpoint(), 1);
    EXPECT_LE(failover_.retry_at(), now_);
    ASSERT_TRUE(Fail().ok());
    EXPECT_EQ(failover_.endpoint(), 0);
    EXPECT_GT(failover_.retry_at(), now_);
    EXPECT_LE(failover_.retry_at(), now_ + absl::Milliseconds(200));
  }
}

TEST_F(FailoverTest, ATimeoutGivesEachNodesLastCause) {
  ASSERT_TRUE(Fail("no majority").ok());
  ASSERT_TRUE(Fail("connection refused").ok());
  EXPECT_EQ(failover_.OnFailure(Silence(), now_ + absl::Seconds(10)),
            absl::UnavailableError("no working node for 10s: a: no majority; b: connection refused"));
}

TEST_F(FailoverTest, ASilentNodeLeavesTimeForTheOthers) {
  EXPECT_EQ(failover_.silent_at(), now_ + absl::Seconds(5));
  EXPECT_EQ(Failover({"a"}, 0, absl::Seconds(10), now_).silent_at(), now_ + absl::Seconds(10));
}

TEST_F(FailoverTest, ARefusalIsFinal) {
  EXPECT_EQ(failover_.OnFailure(absl::DataLossError("gone"), now_), absl::DataLossError("gone"));
}

TEST_F(FailoverTest, AGapIsFinalOnceTheOthersHaveBeenTried) {
  const absl::Status gap = absl::OutOfRangeError("gone");
  EXPECT_TRUE(failover_.OnFailure(gap, now_).ok());
  EXPECT_EQ(failover_.endpoint(), 1);
  EXPECT_TRUE(Fail().ok());
  EXPECT_EQ(failover_.OnFailure(gap, now_), gap);
}

TEST_F(FailoverTest, ExhaustionIsFinalOnceTheOthersHaveBeenTried) {
  const absl::Status full = absl::ResourceExhaustedError("full");
  EXPECT_TRUE(failover_.OnFailure(full, now_).ok());
  EXPECT_TRUE(Fail().ok());
  EXPECT_EQ(failover_.OnFailure(full, now_), full);
}

TEST_F(FailoverTest, TheTimeoutOfAServedStreamRunsFromItsFailure) {
  failover_.OnServing();
  EXPECT_EQ(failover_.silent_at(), absl::InfiniteFuture());
  now_ += absl::Hours(1);
  EXPECT_TRUE(Fail().ok());
  now_ += absl::Seconds(10);
  EXPECT_FALSE(Fail().ok());
}

TEST_F(FailoverTest, AServedStreamCanStillFallSilent) {
  failover_.OnServing();
  failover_.ExpectWordBy(now_ + absl::Seconds(3));
  EXPECT_EQ(failover_.silent_at(), now_ + absl::Seconds(3));
}

TEST_F(FailoverTest, ANewAttemptMustProveItselfAgain) {
  failover_.OnServing();
  now_ += absl::Hours(1);
  failover_.OnAttempt(now_);
  EXPECT_EQ(failover_.silent_at(), now_ + absl::Seconds(5));
}

TEST_F(FailoverTest, NodesThatAnswerAndThenHangUpDoNotHoldOffTheTimeout) {
  for (int second = 1; second <= 10; ++second) {
    failover_.OnAnswer(now_);
    now_ += absl::Seconds(1);
    EXPECT_EQ(Fail().ok(), second < 10);
  }
}

TEST_F(FailoverTest, TheCallersOwnDelayDoesNotCount) {
  now_ += absl::Hours(1);
  failover_.Postpone(absl::Hours(1));
  EXPECT_TRUE(Fail().ok());
}

TEST_F(FailoverTest, ASubscriptionResumesFromItsLastCursorOnceItHasOne) {
  EXPECT_EQ(resume_.OnStreamOpened().from(), "now");
  EXPECT_EQ(resume_.OnStreamOpened().from(), "now");
  Respond("c1");
  Respond("c2");
  EXPECT_EQ(resume_.OnStreamOpened().from(), "c2");
  EXPECT_FALSE(resume_.finished());
  Respond("c2", /*caught_up=*/true);
  EXPECT_TRUE(resume_.finished());
}

TEST_F(FailoverTest, OnlyASubscriptionThatAdvancesShowsAWorkingNode) {
  resume_.OnStreamOpened();
  Respond("c1");
  Respond("c1");
  EXPECT_NE(failover_.silent_at(), absl::InfiniteFuture());
  Respond("c2");
  EXPECT_EQ(failover_.silent_at(), absl::InfiniteFuture());
}

TEST(CompleteStem, FollowsTheApi) { EXPECT_EQ(CompleteStem("stem.", 100), "stem.100-3"); }

TEST(EpochFilter, DropsRepeatsAndOlderEpochs) {
  EpochFilter filter;
  std::vector<uint64_t> handed_out;
  for (const uint64_t ts : {0, 0, 5, 5, 2, 0, 2, 0, 5, 8, 5}) {
    if (filter.Admit(ts)) handed_out.push_back(ts);
  }
  EXPECT_EQ(handed_out, (std::vector<uint64_t>{0, 5, 0, 5, 8}));
}

}  // namespace
}  // namespace epochcast::client
