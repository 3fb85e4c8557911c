// The order in which calls get memory, and which of them end, on a clock that the test moves.
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "service/memory/pool.h"

namespace epochcast::service {
namespace {

using core::kMiB;
using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::IsEmpty;
using Line = MemoryPool::Line;
using Use = MemoryPool::Use;

class MemoryPoolTest : public testing::Test, MemoryPool::Host {
 protected:
  struct Call final : MemoryPool::Holder {
    Call(MemoryPoolTest& owner, std::string called) : test(owner), name(std::move(called)) {}
    uint64_t BytesDelivered() override { return delivered += speed; }
    void Evict() override { test.events_.push_back(name + " is evicted"); }
    void Disconnect() override {
      if (!std::exchange(disconnected, true)) test.events_.push_back(name + " is disconnected");
    }

    MemoryPoolTest& test;
    const std::string name;
    uint64_t speed = 0;
    uint64_t delivered = 0;
    bool disconnected = false;
    MemoryPool::Claim claim{test.pool_, *this};
  };

  Call& Holding(const std::string& name, size_t bytes, Use use) {
    Call& call = calls_.emplace_back(*this, name);
    call.claim.Hold(bytes, use);
    return call;
  }
  Call& Asking(const std::string& name, size_t bytes, Line line, Use use = Use::kWork) {
    Call& call = calls_.emplace_back(*this, name);
    call.claim.Await(bytes, use, line, [this, name] { events_.push_back(name); });
    return call;
  }
  // Returns what has happened since the last time. A turn takes a millisecond.
  std::vector<std::string> After(milliseconds span) {
    for (const core::Instant end = now_ + span; now_ < end; now_ += milliseconds(1)) pool_.Review();
    return std::exchange(events_, {});
  }

  core::Instant now_;
  MemoryPool pool_{*this, 8 * kMiB, milliseconds(500)};

 private:
  core::Instant Now() override { return now_; }
  void ReviewAfter(core::Duration /*delay*/) override {}

  std::vector<std::string> events_;
  std::deque<Call> calls_;
};

TEST_F(MemoryPoolTest, LinesTakeTurnsAndLightCallsPassACrowd) {
  Call& busy = Holding("busy", 8 * kMiB, Use::kWork);
  for (const char* name : {"heavy 1", "heavy 2", "heavy 3"}) Asking(name, 2 * kMiB, Line::kHeavy);
  for (const char* name : {"new 1", "new 2"}) Asking(name, 2 * kMiB, Line::kUntried);
  Asking("light", 100, Line::kLight).claim.Release();
  EXPECT_THAT(After(milliseconds(60'000)), ElementsAre("light"));

  busy.claim.Release();
  EXPECT_THAT(After(milliseconds(1)), ElementsAre("new 1", "heavy 1", "new 2", "heavy 2"));
}

TEST_F(MemoryPoolTest, OnlyTheLongestStalledEndAndOnlyWhileOthersWait) {
  Holding("slow", 2 * kMiB, Use::kUnsent).speed = kMiB;
  Call& first = Holding("first", 3 * kMiB, Use::kUnsent);
  Holding("second", 3 * kMiB, Use::kUnsent);
  EXPECT_THAT(After(milliseconds(5000)), IsEmpty());

  Asking("next", 3 * kMiB, Line::kHeavy);
  EXPECT_THAT(After(milliseconds(700)), ElementsAre("first is evicted"));
  EXPECT_THAT(After(milliseconds(700)), ElementsAre("first is disconnected"));
  first.claim.Release();
  EXPECT_THAT(After(milliseconds(5000)), ElementsAre("next"));
}

TEST_F(MemoryPoolTest, StreamsWithNothingToSendMakeWayAndStayOpen) {
  for (int i = 0; i < 100; ++i) Asking("idle", 4 * kMiB, Line::kUntried, Use::kRequest);
  EXPECT_THAT(After(milliseconds(2000)), testing::AllOf(testing::SizeIs(100), testing::Each("idle")));
}

TEST_F(MemoryPoolTest, AShrunkenPoolStillServesOneAtATime) {
  pool_.ShrinkTo(0.2);
  Call& first = Asking("first", 4 * kMiB, Line::kHeavy);
  Asking("second", 4 * kMiB, Line::kHeavy);
  EXPECT_THAT(After(milliseconds(100)), ElementsAre("first"));
  first.claim.Release();
  EXPECT_THAT(After(milliseconds(1)), ElementsAre("second"));
}

TEST_F(MemoryPoolTest, EachTurnHasOneLargePage) {
  for (const char* name : {"a", "b"}) Asking(name, kMiB, Line::kHeavy, Use::kPage);
  EXPECT_THAT(After(milliseconds(1)), ElementsAre("a"));
  EXPECT_THAT(After(milliseconds(1)), ElementsAre("b"));
}

TEST_F(MemoryPoolTest, RegularsAreShedLastAndOnlyInEarnest) {
  for (int i = 0; i < 9; ++i) Holding("regular", 0, Use::kRegularRead);
  EXPECT_FALSE(pool_.Shed(0.5));
  for (int i = 0; i < 9; ++i) Holding("newcomer", 0, Use::kOpenRead);
  EXPECT_TRUE(pool_.Shed(1) && pool_.Shed(1));
  EXPECT_THAT(After(milliseconds(1)), ElementsAre("newcomer is evicted", "regular is evicted"));
}

TEST_F(MemoryPoolTest, SheddingBeginsWithTheOldestReadAndSparesAFew) {
  for (int i = 1; i <= 10; ++i) Holding(std::to_string(i), 0, Use::kOpenRead);
  EXPECT_TRUE(pool_.Shed(1));
  EXPECT_FALSE(pool_.Shed(1));
  EXPECT_THAT(After(milliseconds(1)), ElementsAre("1 is evicted", "2 is evicted"));
}

}  // namespace
}  // namespace epochcast::service
