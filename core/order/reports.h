#pragma once

#include "core/order/entry.h"

namespace epochcast::core {

// What each peer last said of the order, without its entries.
using OrderReports = BySlot<internal::OrderReport>;

inline OrderMark DecidedBy(const internal::OrderReport& report) { return OrderMark::FromRecord(report.decided()); }
inline OrderMark EndOf(const internal::OrderReport& report) { return OrderMark::FromRecord(report.end()); }
inline EpochTs PromiseOf(const internal::OrderReport& report) { return EpochTs(report.epoch().last_ts()); }

}  // namespace epochcast::core
