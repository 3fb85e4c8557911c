#pragma once

#include <cstdint>
#include <utility>

#include "core/order/order_log.h"
#include "core/order/reports.h"

namespace epochcast::core {

// Copies one peer's log into memory, from this node's decided entries on. Nothing is stored or promised here.
class EntryPull {
 public:
  EntryPull(const Config& config, const OrderLog& log, const OrderReports& reports)
      : config_(config), log_(log), reports_(reports) {}

  // `source` may be 0.
  void Aim(Slot source);
  void Restart();
  // Call it for each report of the source, once that is in `reports`. Returns how many entries it has added.
  size_t Receive(google::protobuf::RepeatedPtrField<internal::OrderEntry>& entries);
  // Call it when more is decided.
  void DropDecided();

  void Report(internal::OrderReport& report) const;
  // Whether the source waits for that report.
  bool TakeNews() { return std::exchange(news_, false); }

  Slot source() const { return source_; }
  // The source's log has this node's decided entries, or others in their place.
  bool confirmed() const { return source_ && reports_[source_].pull_confirmed() == attempt_; }
  bool conflicts() const { return source_ && reports_[source_].pull_conflicts() == attempt_; }
  // The source's entries that follow the decided ones here.
  const OrderLog::Tail& entries() const { return entries_; }

 private:
  using Version = std::pair<uint64_t, uint64_t>;

  Version SourceVersion() const;
  OrderMark end() const { return entries_.empty() ? log_.decided().end() : EndOf(*entries_.back()); }
  bool full() const { return entries_.size() >= kLightWorkPerStep * config_.budgets.steps_per_turn + kLongestTail; }

  const Config& config_;
  const OrderLog& log_;
  const OrderReports& reports_;
  Slot source_;
  Version version_;
  uint64_t attempt_ = 1;
  OrderLog::Tail entries_;
  bool news_ = false;
};

}  // namespace epochcast::core
