#include "client/logic/candidacies.h"

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/lease.h"
#include "gtest/gtest.h"

namespace epochcast::client {
namespace {

// One campaign, through the nodes a and b. Their ttl is 600 ms, and they ask for a renewal every 100 ms. Each step
// returns the effects, as words.
class CandidaciesTest : public ::testing::Test {
 protected:
  explicit CandidaciesTest(absl::Duration timeout = absl::InfiniteDuration())
      : candidacies_(Failover({"a", "b"}, 0, timeout, now_), timeout, "claim") {}

  void SetUp() override { ASSERT_EQ(Advance(), "open a, a: join"); }

  std::string Advance() {
    const Candidacies::Effects effects = candidacies_.Advance(now_);
    std::vector<std::string> words;
    if (!effects.lost.empty()) words.emplace_back("lost");
    for (const auto& [id, outcome] : effects.finished) words.push_back(absl::StatusCodeToString(outcome.code()));
    for (const CampaignLine::Id line : effects.close) words.push_back("close " + names_[line]);
    if (effects.open) {
      const std::string name = candidacies_.failover().endpoint() == 0 ? "a" : "b";
      names_[*effects.open] = name;
      nodes_[name] = {.line = *effects.open};
      words.push_back("open " + name);
    }
    for (const auto& [line, request] : effects.send) words.push_back(Describe(names_[line], request));
    EXPECT_GT(candidacies_.next_advance(), now_);
    return absl::StrJoin(words, ", ");
  }

  std::string Describe(std::string words, const v1::CampaignsRequest& request) {
    Node& node = nodes_[words];
    node.sent_at = request.sent_at();
    words += ":";
    if (request.withdraw_size() > 0) words += " withdraw";
    if (request.resign_size() > 0) words += " resign";
    for (const v1::CampaignsRequest::Join& entry : request.joins()) {
      node.seat = entry.id();
      const v1::CampaignRequest::Move& move = entry.join().move();
      words += move.count() == 0 ? " join" : absl::StrCat(" move ", move.ts(), " #", move.count());
    }
    if (request.taken_size() > 0) words += " taken";
    if (request.renew_size() > 0 || request.renew_all()) words += " renew";
    return words;
  }

  std::string Pass(int milliseconds) {
    now_ += absl::Milliseconds(milliseconds);
    return Advance();
  }

  std::string Answer(const std::string& node, v1::CampaignsResponse response = {}) {
    response.mutable_answer()->set_sent_at(nodes_[node].sent_at);
    response.mutable_answer()->mutable_ttl()->set_nanos(600'000'000);
    response.mutable_answer()->mutable_renew_every()->set_nanos(100'000'000);
    candidacies_.OnResponse(nodes_[node].line, response, now_);
    return Advance();
  }

  // Valid for 550 ms from the last request.
  std::string Grant(const std::string& node, uint64_t ts) {
    v1::CampaignsResponse response;
    v1::CampaignsResponse::Grant& grant = *response.add_grants();
    grant.set_id(nodes_[node].seat);
    grant.mutable_ttl()->set_nanos(600'000'000);
    grant.mutable_grant()->set_ts(ts);
    grant.mutable_grant()->set_sent_at(nodes_[node].sent_at);
    grant.mutable_grant()->mutable_valid_for()->set_nanos(550'000'000);
    return Answer(node, response);
  }

  std::string Renew(const std::string& node, int milliseconds = 550) {
    v1::CampaignsResponse response;
    v1::CampaignsResponse::Renewal& renewal = *response.mutable_answer()->add_renewals();
    renewal.add_ids(nodes_[node].seat);
    renewal.mutable_valid_for()->set_nanos(milliseconds * 1'000'000);
    return Answer(node, response);
  }

  std::string End(const std::string& node, const absl::Status& status = absl::UnavailableError("gone")) {
    candidacies_.OnStreamEnded(nodes_[node].line, status, now_);
    return Advance();
  }

  std::string StopWork() {
    candidacies_.OnWorkStopped(id_);
    return Advance();
  }

  void HoldUntilAMoveFromASilentNode() {
    Grant("a", 4);
    EXPECT_EQ(Pass(100), "a: renew");
    EXPECT_EQ(Pass(99), "");
    EXPECT_EQ(Pass(1), "open b, b: move 4 #1, a: renew");
  }

  uint64_t token() const { return candidacies_.term(id_) ? candidacies_.term(id_)->ts : 0; }
  int64_t left() const { return absl::ToInt64Milliseconds(candidacies_.term(id_)->expires - now_); }

  struct Node {
    CampaignLine::Id line = 0;
    uint64_t seat = 0;
    uint64_t sent_at = 0;
  };

  absl::Time now_ = absl::FromUnixSeconds(1000);
  std::map<std::string, Node> nodes_;
  std::map<CampaignLine::Id, std::string> names_;
  Candidacies candidacies_;
  const Candidacies::Id id_ = candidacies_.Add("election", {}, now_);
};

TEST_F(CandidaciesTest, RenewsOnScheduleAndAtOnceWhenPrompted) {
  EXPECT_EQ(Answer("a"), "");
  EXPECT_EQ(Pass(99), "");
  EXPECT_EQ(Pass(1), "a: renew");
  v1::CampaignsResponse prompt;
  prompt.add_prompts(nodes_["a"].seat);
  EXPECT_EQ(Answer("a", prompt), "a: renew");
  EXPECT_EQ(Grant("a", 4), "");
  EXPECT_EQ(token(), 4);
}

TEST_F(CandidaciesTest, AGrantCountsFromTheSendTime) {
  Pass(50);
  Grant("a", 4);
  EXPECT_EQ(left(), 500);
  EXPECT_EQ(Pass(50), "a: renew");
  Pass(20);
  Renew("a");
  EXPECT_EQ(left(), 530);
}

TEST_F(CandidaciesTest, ARenewalThatIsReadAfterAPauseDoesNotReviveTheLease) {
  Grant("a", 4);
  EXPECT_EQ(Pass(540), "a: renew");
  now_ += absl::Milliseconds(20);
  EXPECT_EQ(Renew("a"), "lost, a: withdraw");
  EXPECT_EQ(token(), 0);
  EXPECT_EQ(StopWork(), "a: resign join");
  EXPECT_EQ(Grant("a", 4), "a: resign join");
  EXPECT_EQ(token(), 0);
  Grant("a", 7);
  EXPECT_EQ(token(), 7);
}

TEST_F(CandidaciesTest, AFirstGrantThatArrivesExpiredIsGivenBack) {
  Pass(550);
  EXPECT_EQ(Grant("a", 4), "a: resign join renew");
  EXPECT_EQ(token(), 0);
}

TEST_F(CandidaciesTest, ALeaseThatSomeoneSawExpiredIsLost) {
  Grant("a", 4);
  candidacies_.OnSeenExpired(id_);
  EXPECT_EQ(Advance(), "lost, a: withdraw");
  EXPECT_EQ(StopWork(), "a: resign join");
}

TEST_F(CandidaciesTest, AHolderWhoseStreamBreaksMovesAndKeepsTryingWithAHigherCount) {
  Grant("a", 4);
  EXPECT_EQ(End("a"), "close a, open b, b: move 4 #1");
  EXPECT_EQ(End("b"), "close b");
  EXPECT_EQ(Pass(20), "open a, a: move 4 #2");
  EXPECT_EQ(Grant("a", 4), "a: taken");
  EXPECT_EQ(left(), 550);
}

TEST_F(CandidaciesTest, AHolderKeepsASilentNodeUntilItsMoveHasWorked) {
  HoldUntilAMoveFromASilentNode();
  EXPECT_EQ(Renew("a"), "");
  EXPECT_EQ(left(), 550);
  EXPECT_EQ(Grant("b", 4), "close a, b: taken");
}

TEST_F(CandidaciesTest, AHolderMovesWhenGrantsStopLengtheningItsLease) {
  Grant("a", 4);
  EXPECT_EQ(Pass(100), "a: renew");
  EXPECT_EQ(Renew("a", 452), "");
  EXPECT_EQ(Pass(100), "open b, b: move 4 #1, a: renew");
}

TEST_F(CandidaciesTest, AHolderThatWakesFromAPauseAsksItsOwnNodeFirst) {
  Grant("a", 4);
  EXPECT_EQ(Pass(300), "a: renew");
  EXPECT_EQ(Renew("a"), "");
}

TEST_F(CandidaciesTest, AMoveThatIsNotAnsweredGoesOnToTheNextNode) {
  HoldUntilAMoveFromASilentNode();
  EXPECT_EQ(Pass(75), "close b");
  EXPECT_EQ(Pass(20), "open a, a: move 4 #2");
}

TEST_F(CandidaciesTest, AMoveThatIsGrantedTooLateIsNotTaken) {
  Grant("a", 4);
  Pass(100);
  now_ += absl::Milliseconds(440);
  EXPECT_EQ(End("a"), "close a, open b, b: move 4 #1");
  now_ += absl::Milliseconds(10);
  EXPECT_EQ(Grant("b", 4), "lost, b: withdraw");
  EXPECT_EQ(token(), 0);
  EXPECT_EQ(StopWork(), "b: resign join");
}

TEST_F(CandidaciesTest, AWaitingCandidateLeavesASilentNode) {
  Answer("a");
  for (int i = 0; i < 6; ++i) EXPECT_EQ(Pass(100), "a: renew");
  EXPECT_EQ(Pass(100), "close a, open b, b: join");
}

TEST_F(CandidaciesTest, ResigningIsNoLossAndWaitsForTheNode) {
  Grant("a", 4);
  candidacies_.Resign(id_);
  EXPECT_EQ(token(), 0);
  EXPECT_EQ(Advance(), "a: resign");
  EXPECT_EQ(Answer("a"), "CANCELLED, close a");
}

TEST_F(CandidaciesTest, ResigningDuringAMoveTellsBothNodes) {
  HoldUntilAMoveFromASilentNode();
  candidacies_.Resign(id_);
  EXPECT_EQ(Advance(), "b: resign, a: resign");
}

TEST_F(CandidaciesTest, ResigningWaitsForWorkThatIsStillStopping) {
  Grant("a", 4);
  candidacies_.OnSeenExpired(id_);
  Advance();
  candidacies_.Resign(id_);
  EXPECT_EQ(Answer("a"), "");
  EXPECT_EQ(StopWork(), "a: resign");
}

TEST_F(CandidaciesTest, ARefusalEndsTheCampaign) {
  EXPECT_EQ(End("a", absl::PermissionDeniedError("no")), "PERMISSION_DENIED, close a");
  EXPECT_TRUE(candidacies_.empty());
}

TEST_F(CandidaciesTest, AHolderTriesFullNodesWithPausesUntilItsLeaseRunsOut) {
  const absl::Status full = absl::ResourceExhaustedError("too many streams");
  Grant("a", 4);
  EXPECT_EQ(End("a"), "close a, open b, b: move 4 #1");
  EXPECT_EQ(End("b", full), "close b");
  EXPECT_EQ(Pass(20), "open a, a: move 4 #2");
  EXPECT_EQ(End("a", full), "close a, open b, b: move 4 #3");
  EXPECT_EQ(End("b", full), "close b");
  EXPECT_EQ(token(), 4);

  EXPECT_EQ(Pass(530), "lost");
  EXPECT_EQ(StopWork(), "open a, a: join");
  EXPECT_EQ(End("a", full), "close a, open b, b: join");
  EXPECT_EQ(End("b", full), "RESOURCE_EXHAUSTED, close b");
}

class ImpatientCandidaciesTest : public CandidaciesTest {
 protected:
  ImpatientCandidaciesTest() : CandidaciesTest(absl::Milliseconds(50)) {}
};

TEST_F(ImpatientCandidaciesTest, ATimeoutEndsACampaignOnlyAfterItsLease) {
  Grant("a", 4);
  EXPECT_EQ(End("a"), "close a, open b, b: move 4 #1");
  EXPECT_EQ(Pass(50), "close b, open a, a: move 4 #2");
  EXPECT_EQ(token(), 4);
  EXPECT_EQ(Pass(500), "lost, close a");
  EXPECT_EQ(StopWork(), "UNAVAILABLE");
}

TEST_F(CandidaciesTest, ThousandsOfJoinsGoAFewRequestsAtATime) {
  for (int i = 0; i < 10'000; ++i) candidacies_.Add(absl::StrCat(i), {}, now_);
  const Candidacies::Effects effects = candidacies_.Advance(now_);
  ASSERT_EQ(effects.send.size(), 3);
  EXPECT_EQ(effects.send.back().second.joins_size(), 500);
}

TEST(LeaseState, OnceSeenExpiredItCannotBeRenewed) {
  Lease::State lease(4, absl::Seconds(1), BootTime() + absl::Hours(1));
  EXPECT_GT(lease.TimeLeft(), absl::Minutes(30));
  ASSERT_TRUE(lease.Renew(BootTime()));
  EXPECT_EQ(lease.TimeLeft(), absl::ZeroDuration());
  EXPECT_FALSE(lease.Renew(BootTime() + absl::Hours(1)));
  EXPECT_EQ(lease.TimeLeft(), absl::ZeroDuration());
}

}  // namespace
}  // namespace epochcast::client
