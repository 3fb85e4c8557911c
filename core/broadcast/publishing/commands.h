#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "core/broadcast/publishing/own_log.h"
#include "core/order/order.h"

namespace epochcast::core {

// Puts requests to change the agreed table into the own log, as messages that no subscriber sees.
class Commands {
 public:
  struct Pending {
    internal::Command command;
    std::optional<Position> at;
  };
  // One that nobody holds any more is not sent.
  using Ticket = std::shared_ptr<const Pending>;

  Commands(const Config& config, const Logs& logs, const Order& order, OwnLog& own_log)
      : config_(config), logs_(logs), order_(order), own_log_(own_log) {}

  Ticket Submit(internal::Command command);
  // Those that come during one sync share a batch.
  void Admit(Moment moment, Write& out);
  // Nothing until the command has its place.
  std::optional<absl::Status> Outcome(const Pending& pending) const;

  bool empty() const { return waiting_.empty(); }

 private:
  const Config& config_;
  const Logs& logs_;
  const Order& order_;
  OwnLog& own_log_;
  std::deque<std::shared_ptr<Pending>> waiting_;
  Seq last_admitted_;
};

}  // namespace epochcast::core
