#include "core/order/entry_feeds.h"

#include <algorithm>
#include <utility>

namespace epochcast::core {

SlotSet EntryFeeds::Step() {
  return membership_.current().Where([&](Slot peer) {
    const internal::OrderReport& report = reports_[peer];
    if (Slot(report.source()) != config_.self) return false;
    Feed& feed = feeds_[peer];
    if (feed.confirmed != report.pull()) return feed.conflicts != report.pull() && Answer(report, feed);

    const Index pulled(report.pulled());
    const bool answered = feed.due_by_serial != 0 && membership_.ReportOf(peer).serial_echo >= feed.due_by_serial;
    if (feed.sent <= pulled || (answered && pulled < feed.due)) {
      feed.sent = pulled;
      feed.sent_full_page = false;
    }
    if (answered) feed.due_by_serial = 0;
    return HasMoreFor(peer);
  });
}

// Returns whether this log reaches far enough, either way, to tell.
bool EntryFeeds::Answer(const internal::OrderReport& peer, Feed& feed) const {
  const OrderMark decided = DecidedBy(peer);
  if (decided.index < log_.decided().base().end.index || decided.index > log_.end().index) return false;
  feed =
      log_.Contains(decided) ? Feed{.confirmed = peer.pull(), .sent = decided.index} : Feed{.conflicts = peer.pull()};
  return true;
}

bool EntryFeeds::HasMoreFor(Slot peer) const {
  const internal::OrderReport& report = reports_[peer];
  const Feed& feed = feeds_[peer];
  return Slot(report.source()) == config_.self && feed.confirmed == report.pull() && !report.pull_is_full() &&
         !feed.sent_full_page && log_.decided().base().end.index <= feed.sent && feed.sent < log_.end().index;
}

void EntryFeeds::Fill(Slot to, uint64_t serial, internal::OrderReport& report) {
  Feed& feed = feeds_[to];
  report.set_pull_confirmed(feed.confirmed);
  report.set_pull_conflicts(feed.conflicts);
  if (membership_.current().contains(to) && HasMoreFor(to)) {
    size_t bytes = 0;
    const auto add = [&](const EntryPtr& entry) {
      *report.add_entries() = *entry;
      bytes += entry->ByteSizeLong();
      feed.sent = EndOf(*entry).index;
      feed.sent_full_page =
          bytes >= config_.budgets.page_bytes ||
          std::cmp_greater_equal(report.entries_size(), kLightWorkPerStep * config_.budgets.steps_per_turn);
      return !feed.sent_full_page;
    };
    if (feed.sent < log_.decided().end().index) log_.decided().Scan(feed.sent, add);
    for (const EntryPtr& entry : log_.tail()) {
      if (!feed.sent_full_page && EndOf(*entry).index > feed.sent) add(entry);
    }
  }
  if (feed.due_by_serial == 0 && feed.sent > Index(reports_[to].pulled())) {
    feed.due_by_serial = serial;
    feed.due = feed.sent;
  }
}

}  // namespace epochcast::core
