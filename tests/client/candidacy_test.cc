#include "client/logic/candidacy.h"

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/lease.h"
#include "gtest/gtest.h"

namespace epochcast::client {
namespace {

// The node's ttl is 500 ms, and it asks for a keep-alive every 100 ms. Each step returns the effects, as words.
class CandidacyTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(Advance(), "open a, join"); }

  std::string Advance() {
    const Candidacy::Effects effects = candidacy_.Advance(now_);
    std::vector<std::string> words;
    if (effects.lost) words.emplace_back("lost");
    if (effects.resign_stream) words.emplace_back("resign");
    if (effects.open_stream) words.push_back(candidacy_.failover().endpoint() == 0 ? "open a" : "open b");
    if (effects.send) {
      words.emplace_back(effects.send->has_join() ? "join" : "keep alive");
      sent_at_ = effects.send->sent_at();
    }
    EXPECT_GT(candidacy_.next_advance(), now_);
    return absl::StrJoin(words, ", ");
  }

  std::string Pass(int milliseconds) {
    now_ += absl::Milliseconds(milliseconds);
    return Advance();
  }

  std::string Receive(v1::CampaignResponse response) {
    response.mutable_ttl()->set_nanos(500'000'000);
    response.mutable_renew_every()->set_nanos(100'000'000);
    candidacy_.OnResponse(response, now_);
    return Advance();
  }

  template <typename Event>
  std::string Receive(Event* (v1::CampaignResponse::*event)()) {
    v1::CampaignResponse response;
    (response.*event)();
    return Receive(response);
  }

  // Valid for 450 ms from the last request.
  std::string Grant(uint64_t ts) {
    v1::CampaignResponse response;
    response.mutable_grant()->set_ts(ts);
    response.mutable_grant()->set_sent_at(sent_at_);
    response.mutable_grant()->mutable_valid_for()->set_nanos(450'000'000);
    return Receive(response);
  }

  std::string End(const absl::Status& status) {
    candidacy_.OnStreamEnded(status, now_);
    return Advance();
  }

  std::string StopWork() {
    candidacy_.OnWorkStopped();
    return Advance();
  }

  uint64_t token() const { return candidacy_.term() ? candidacy_.term()->ts : 0; }
  absl::Duration left() const { return candidacy_.term()->expires - now_; }

  absl::Time now_ = absl::FromUnixSeconds(1000);
  uint64_t sent_at_ = 0;
  Candidacy candidacy_{Failover({"a", "b"}, 0, absl::InfiniteDuration(), now_), "election", {}};
};

using Response = v1::CampaignResponse;

TEST_F(CandidacyTest, KeepsAliveOnScheduleAndAtOnceWhenPrompted) {
  EXPECT_EQ(Receive(&Response::mutable_waiting), "");
  EXPECT_EQ(Pass(99), "");
  EXPECT_EQ(Pass(1), "keep alive");
  EXPECT_EQ(Receive(&Response::mutable_prompt), "keep alive");
  EXPECT_EQ(Grant(4), "");
  EXPECT_EQ(token(), 4);
}

TEST_F(CandidacyTest, AGrantCountsFromTheSendTime) {
  Pass(50);
  Grant(4);
  EXPECT_EQ(left(), absl::Milliseconds(400));
  EXPECT_EQ(Pass(50), "keep alive");
  Grant(4);
  EXPECT_EQ(left(), absl::Milliseconds(450));
}

TEST_F(CandidacyTest, ARenewalThatIsReadAfterAPauseDoesNotReviveTheLease) {
  Grant(4);
  EXPECT_EQ(Pass(440), "keep alive");
  now_ += absl::Milliseconds(20);
  EXPECT_EQ(Grant(4), "lost");
  EXPECT_EQ(token(), 0);
  EXPECT_EQ(StopWork(), "resign, open a, join");
  EXPECT_EQ(Grant(4), "resign, open a, join");
  EXPECT_EQ(token(), 0);
  Grant(7);
  EXPECT_EQ(token(), 7);
}

TEST_F(CandidacyTest, AFirstGrantThatArrivesExpiredIsGivenBack) {
  Pass(450);
  EXPECT_EQ(Grant(4), "resign, open a, join");
  EXPECT_EQ(token(), 0);
}

TEST_F(CandidacyTest, ALeaseThatSomeoneSawExpiredIsLost) {
  Grant(4);
  candidacy_.OnSeenExpired(now_);
  EXPECT_EQ(Advance(), "lost");
  EXPECT_EQ(StopWork(), "resign, open a, join");
}

TEST_F(CandidacyTest, AHolderWhoseNodeDiesStandsElsewhereWhileItsGrantRunsOut) {
  Grant(4);
  EXPECT_EQ(End(absl::UnavailableError("gone")), "open b, join");
  Receive(&Response::mutable_waiting);
  EXPECT_EQ(Pass(449), "keep alive");
  EXPECT_EQ(token(), 4);
  EXPECT_EQ(Pass(1), "lost");
  // It is not elected while its last term's work is still stopping.
  EXPECT_EQ(Grant(5), "");
  EXPECT_EQ(token(), 0);
  EXPECT_EQ(StopWork(), "keep alive");
  Grant(5);
  EXPECT_EQ(token(), 5);
}

TEST_F(CandidacyTest, AHolderLeavesASilentNodeOnlyWhenItsLeaseHasRunOut) {
  Grant(4);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(Pass(100), "keep alive");
  EXPECT_EQ(Pass(50), "lost");
  EXPECT_EQ(StopWork(), "resign, open b, join");
}

TEST_F(CandidacyTest, AWaitingCandidateLeavesASilentNode) {
  Receive(&Response::mutable_waiting);
  for (int i = 0; i < 5; ++i) EXPECT_EQ(Pass(100), "keep alive");
  EXPECT_EQ(Pass(100), "resign, open b, join");
}

TEST_F(CandidacyTest, OnStoppingItResignsOnlyOnceTheWorkHasStopped) {
  Grant(4);
  EXPECT_EQ(Receive(&Response::mutable_stopping), "lost");
  EXPECT_EQ(token(), 0);
  EXPECT_EQ(Pass(5000), "");
  EXPECT_EQ(StopWork(), "resign, open b, join");
}

TEST_F(CandidacyTest, AfterLostItStaysACandidateOnTheSameStream) {
  Grant(4);
  Response lost;
  lost.mutable_lost()->set_ts(1);
  EXPECT_EQ(Receive(lost), "");
  lost.mutable_lost()->set_ts(4);
  EXPECT_EQ(Receive(lost), "lost");
  EXPECT_EQ(StopWork(), "keep alive");
}

TEST_F(CandidacyTest, ResigningIsNoLoss) {
  Grant(4);
  candidacy_.Resign();
  EXPECT_EQ(token(), 0);
  EXPECT_EQ(Advance(), "resign");
  EXPECT_TRUE(candidacy_.finished());
  EXPECT_TRUE(absl::IsCancelled(candidacy_.outcome()));
}

TEST_F(CandidacyTest, ResigningWaitsForWorkThatIsStillStopping) {
  Grant(4);
  Receive(&Response::mutable_stopping);
  candidacy_.Resign();
  EXPECT_EQ(Advance(), "");
  EXPECT_FALSE(candidacy_.finished());
  EXPECT_EQ(StopWork(), "resign");
  EXPECT_TRUE(candidacy_.finished());
}

TEST_F(CandidacyTest, ARefusalEndsTheCampaign) {
  EXPECT_EQ(End(absl::InvalidArgumentError("ttl")), "");
  EXPECT_TRUE(candidacy_.finished());
  EXPECT_EQ(candidacy_.outcome(), absl::InvalidArgumentError("ttl"));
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
