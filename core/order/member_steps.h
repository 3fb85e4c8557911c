#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/broadcast/replication/catch_up.h"
#include "core/order/order_log.h"
#include "core/order/reports.h"

namespace epochcast::core {

// Composes, on the leader, the next configuration: the first step of a change that some node asks for, and then the
// others as they fall due. So a change that has begun needs neither that node nor this leader.
class MemberSteps {
 public:
  // `own` is what this node says of the members, as its peers do in `reports`.
  MemberSteps(const Config& config, const Membership& membership, const OrderReports& reports,
              const internal::MembersReport& own, const OrderLog& log, CatchUpRounds& rounds)
      : config_(config), membership_(membership), reports_(reports), own_(own), log_(log), rounds_(rounds) {}

  // `latest_micros` is the cluster's time.
  std::optional<Configuration> Next(int64_t latest_micros);
  // For a node that does not lead.
  void Rest() { round_.reset(); }

 private:
  std::optional<Configuration> Requested(int64_t latest_micros) const;
  std::optional<Configuration> Promotion() const;
  std::optional<Configuration> Completion();
  SlotSet reporting() const { return membership_.current() | SlotSet::Of(config_.self); }
  const internal::MembersReport& ReportOf(Slot member) const {
    return member == config_.self ? own_ : reports_[member].members();
  }

  const Config& config_;
  const Membership& membership_;
  const OrderReports& reports_;
  const internal::MembersReport& own_;
  const OrderLog& log_;
  CatchUpRounds& rounds_;

  uint64_t round_version_ = 0;
  CatchUpRounds::Ticket round_;
};

}  // namespace epochcast::core
