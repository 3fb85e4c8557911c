#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/checkers/disaster_history.h"

namespace epochcast::checkers {
namespace {

using ::testing::HasSubstr;
using End = DisasterHistory::Reading::End;

// "kept" survived a loss and "lost" did not. The reader had read both, was told, and began again.
class AfterALoss : public ::testing::Test {
 protected:
  std::string Verdict() const { return std::string(Check(history).message()); }

  DisasterHistory history{
      .messages = {{.payload = "kept", .acknowledged = true, .receipt_honoured = true},
                   {.payload = "lost", .acknowledged = true, .may_be_lost = true, .receipt_honoured = false}},
      .readings = {{.reader = "r", .payloads = {"kept", "lost"}, .end = End::kToldOfLoss},
                   {.reader = "r", .payloads = {"kept"}}},
      .audits = {{.reader = "A", .payloads = {"kept"}}, {.reader = "B", .payloads = {"kept"}}},
      .data_lost = true};
};

TEST_F(AfterALoss, ThatIsReportedAllIsWell) { EXPECT_EQ(Verdict(), ""); }

TEST_F(AfterALoss, AReaderThatWasNotToldIsAViolation) {
  history.readings.front().end = End::kComplete;
  EXPECT_THAT(Verdict(), HasSubstr("got 'lost' 0 times"));
}

TEST_F(AfterALoss, AMessageThatASurvivorHadMustBeKept) {
  history.messages.back().may_be_lost = false;
  EXPECT_THAT(Verdict(), HasSubstr("never got the acknowledged 'lost'"));
}

TEST_F(AfterALoss, TheNodesMustAgree) {
  history.audits.back().payloads.emplace_back("lost");
  EXPECT_THAT(Verdict(), HasSubstr("B2"));
}

TEST_F(AfterALoss, NothingComesTwice) {
  history.readings.front().payloads.emplace_back("kept");
  EXPECT_THAT(Verdict(), HasSubstr("twice"));
}

TEST_F(AfterALoss, NoBroadcastFollowsALostMessage) {
  history.messages.back().receipt_honoured = true;
  EXPECT_THAT(Verdict(), HasSubstr("which is lost"));
}

}  // namespace
}  // namespace epochcast::checkers
