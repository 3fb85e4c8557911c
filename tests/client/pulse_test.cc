// Telling a frozen node from a slow link.
#include "client/logic/pulse.h"

#include "gtest/gtest.h"

namespace epochcast::client {
namespace {

class PulseTest : public ::testing::Test {
 protected:
  PulseTest() {
    while (!Tick(false).send_probe) {
    }
  }

  Pulse::Verdict Tick(bool unanswered, const Traffic& moved = {}) {
    traffic_ = {traffic_.received + moved.received, traffic_.acknowledged + moved.acknowledged, moved.backlog};
    return pulse_.OnTick(unanswered, [this] { return traffic_; });
  }
  int TicksUntilDead(const Traffic& moved) {
    int ticks = 1;
    while (ticks < 100 && !Tick(true, moved).dead) ++ticks;
    return ticks;
  }

  Traffic traffic_;
  Pulse pulse_;
};

TEST_F(PulseTest, ANodeThatSaysNothingIsDeadAfterTwoSeconds) { EXPECT_EQ(TicksUntilDead({}), 4); }

TEST_F(PulseTest, AFrozenNodesKernelDoesNotSpeakForIt) { EXPECT_EQ(TicksUntilDead({.acknowledged = 50'000}), 4); }

TEST_F(PulseTest, ASlowLinkLivesAsLongAsItMovesEitherWay) {
  for (const Traffic& moved : {Traffic{.received = 50'000}, Traffic{.acknowledged = 50'000, .backlog = true}}) {
    EXPECT_EQ(TicksUntilDead(moved), 100);
    EXPECT_TRUE(Tick(true, moved).in_transit);
  }
  EXPECT_EQ(TicksUntilDead({.backlog = true}), 4);
}

TEST_F(PulseTest, ABusyLinkWithPromptProbesExcusesNoSilence) {
  const Traffic busy{.received = 1'000'000};
  Tick(true, busy);
  EXPECT_TRUE(Tick(false, busy).in_transit);
  for (int tick = 0; tick < 10; ++tick) EXPECT_FALSE(Tick(false, busy).in_transit);
}

}  // namespace
}  // namespace epochcast::client
