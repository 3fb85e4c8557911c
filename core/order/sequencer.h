#pragma once

#include <optional>
#include <utility>

#include "core/order/eras.h"
#include "core/order/judge.h"
#include "core/order/loss_finder.h"
#include "core/order/member_steps.h"

namespace epochcast::core {

// Composes, on the leader, the entry that comes next.
class Sequencer {
 public:
  Sequencer(const Config& config, const Logs& logs, const OrderLog& log, CatchUpRounds& rounds, Eras eras,
            LossFinder losses, MemberSteps member_steps)
      : config_(config),
        logs_(logs),
        log_(log),
        rounds_(rounds),
        eras_(std::move(eras)),
        losses_(losses),
        member_steps_(std::move(member_steps)) {}

  struct Situation {
    bool wanted = false;  // A client waits for the order. Otherwise batches gather for a pulse.
    Index lowest;         // New messages go on above this.
    Index floor;
    Moment moment;
    int64_t latest_micros = 0;  // The cluster's time.
  };

  // Null if there is nothing to propose now.
  EntryPtr Next(const Situation& situation, NodeEffects& out);
  // For a node that does not lead.
  void Rest();

 private:
  const Prefix& Tip();
  std::optional<internal::OrderEntry> Cut();
  internal::OrderEntry Steps();

  const Config& config_;
  const Logs& logs_;
  const OrderLog& log_;
  CatchUpRounds& rounds_;
  Eras eras_;
  LossFinder losses_;
  MemberSteps member_steps_;

  Prefix tip_;  // Through the end of the log, undecided entries included.
  CatchUpRounds::Ticket first_round_;
  Instant gathers_until_ = kLongAgo;
};

}  // namespace epochcast::core
