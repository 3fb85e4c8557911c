#pragma once

#include "absl/status/status.h"
#include "core/broadcast/replication/catch_up.h"
#include "core/membership/membership.h"

namespace epochcast::core {

// Whether the cluster could lean on this node now, as it must when the next one is restarted. That is more than taking
// broadcasts, which a node goes on doing for a lease after it has lost its majority.
class Readiness {
 public:
  Readiness(const Config& config, const Membership& membership, CatchUpRounds& rounds)
      : config_(config), membership_(membership), rounds_(rounds) {}

  // Call it before the rounds' own step.
  void Step();

  // OK if both lanes vote and reach a majority, and this one has caught up since it last found that majority.
  absl::Status Check() const;
  // Whether this node knows how long the logs are, and how much of them `member` has.
  bool KnowsLagOf(Slot member) const;

 private:
  const Config& config_;
  const Membership& membership_;
  CatchUpRounds& rounds_;
  CatchUpRounds::Ticket round_;
};

}  // namespace epochcast::core
