#pragma once

#include <cstdint>

#include "core/membership/membership.h"
#include "core/order/order_log.h"
#include "core/order/reports.h"

namespace epochcast::core {

// Sends this node's log to the peers that copy it. An entry crosses a link once, unless the peer's echo shows that it
// was lost.
class EntryFeeds {
 public:
  EntryFeeds(const Config& config, const Membership& membership, const OrderLog& log, const OrderReports& reports)
      : config_(config), membership_(membership), log_(log), reports_(reports) {}

  void Forget(Slot peer) { feeds_[peer] = {}; }
  // Returns the peers that are due a message.
  SlotSet Step();
  // `serial` is that of the message which carries `report`.
  void Fill(Slot to, uint64_t serial, internal::OrderReport& report);

 private:
  struct Feed {
    uint64_t confirmed = 0;
    uint64_t conflicts = 0;
    Index sent;
    bool sent_full_page = false;
    // Once the peer echoes this serial, it has everything through `due`, or else something was lost.
    uint64_t due_by_serial = 0;
    Index due;
  };

  bool Answer(const internal::OrderReport& peer, Feed& feed) const;
  bool HasMoreFor(Slot peer) const;

  const Config& config_;
  const Membership& membership_;
  const OrderLog& log_;
  const OrderReports& reports_;
  BySlot<Feed> feeds_;
};

}  // namespace epochcast::core
