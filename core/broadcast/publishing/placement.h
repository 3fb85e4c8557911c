#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/broadcast/calls.h"
#include "core/broadcast/logs/run_index.h"
#include "core/order/order.h"

namespace epochcast::core {

// Messages whose acknowledgement waits for their place in the order: to learn their index, or their fence's verdict.
struct Awaited {
  std::string publisher;  // Empty for messages without identity.
  uint64_t number = 0;    // Of the first.
  uint64_t fence = 0;
  bool wants_index = false;
};

// Finds what the order made of such messages. The first copy decides for all copies, wherever it was sent.
class Placement {
 public:
  Placement(const Order& order, const RunIndex& index) : order_(order), index_(index) {}

  // The outcome for the first messages of `run` that share one, or nothing while they have no place.
  std::optional<Acknowledgement> Judge(const Acknowledgement& run, const Awaited& awaited) const;

 private:
  void ConsiderCopy(const NumberedRun& copy, const Awaited& awaited, Acknowledgement& outcome) const;
  bool IsRefused(Position position) const;
  Index IndexOf(Position position) const;

  const Order& order_;
  const RunIndex& index_;
};

}  // namespace epochcast::core
