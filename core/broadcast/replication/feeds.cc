#include "core/broadcast/replication/feeds.h"

#include <algorithm>

namespace epochcast::core {
namespace {

// Only its origin sends a batch that it has not synced. A relay that did so could spread what it then forgets.
Seq Sendable(const Log& log, bool own) { return own ? log.tip.seq : log.synced.seq; }

}  // namespace

void Feeds::Review(OriginId origin, bool own) {
  const Log& log = logs_[origin];
  const BySlot<Copy>& copies = copies_[origin];
  for (const Slot peer : config_.peers()) {
    const Copy& copy = copies[peer];
    const bool wanted = copy.source ? copy.source == config_.self : own;
    if (wanted && copy.received < Sendable(log, own)) {
      feeds_[peer][origin].own = own;
    } else {
      feeds_[peer].erase(origin);
    }
  }
}

bool Feeds::Take(Slot peer, std::vector<BatchPtr>& batches) {
  uint64_t message_bytes = 0;
  const auto full = [&] {
    return message_bytes >= config_.budgets.page_bytes || batches.size() >= config_.budgets.steps_per_turn;
  };
  // Relayed logs share a window. The own log has one to itself, and goes first, since publishers wait for it.
  for (const bool own : {true, false}) {
    uint64_t earlier_in_flight = 0;
    for (auto& [origin, feed] : feeds_[peer]) {
      if (feed.own != own) continue;
      const Log& log = logs_[origin];
      const Copy& copy = copies_[origin][peer];
      RewindIfLost(peer, copy, feed);

      while (feed.sent >= log.base.seq && feed.sent < Sendable(log, own) && !full() &&
             earlier_in_flight + feed.BytesInFlight(copy) < config_.budgets.feed_bytes) {
        batches.push_back(logs_.batches().WithBody(logs_.batches().Peek({origin, feed.sent + 1})));
        const LogMark end = EndOf(*batches.back());
        message_bytes += batches.back()->body().size() + batches.back()->header().ByteSizeLong();
        feed.sent = end.seq;
        feed.sent_bytes = end.bytes;
      }
      if (feed.due_by_serial == 0 && feed.sent > copy.received) {
        feed.due_by_serial = membership_.next_serial();
        feed.due = feed.sent;
      }
      earlier_in_flight += feed.BytesInFlight(copy);
    }
  }
  return full();
}

void Feeds::RewindIfLost(Slot peer, const Copy& copy, Feed& feed) const {
  const bool answered = feed.due_by_serial != 0 && membership_.ReportOf(peer).serial_echo >= feed.due_by_serial;
  if (feed.sent < copy.received || (answered && copy.received < feed.due)) {
    feed.sent = copy.received;
    feed.sent_bytes = copy.synced_bytes;
  }
  if (answered) feed.due_by_serial = 0;
}

}  // namespace epochcast::core
