#include "core/order/entry_pull.h"

#include <memory>

namespace epochcast::core {

void EntryPull::Aim(Slot source) {
  if (std::exchange(source_, source) != source) Restart();
}

void EntryPull::Restart() {
  ++attempt_;
  version_ = SourceVersion();
  entries_.clear();
  news_ = true;
}

EntryPull::Version EntryPull::SourceVersion() const {
  return source_ ? Version(reports_[source_].log_ts(), reports_[source_].rewrites()) : Version();
}

size_t EntryPull::Receive(google::protobuf::RepeatedPtrField<internal::OrderEntry>& entries) {
  if (version_ != SourceVersion()) Restart();
  if (!confirmed()) return 0;
  const size_t before = entries_.size();
  for (internal::OrderEntry& entry : entries) {
    if (StartOf(entry) != end() || !IsSound(entry)) continue;
    entries_.push_back(std::make_shared<const internal::OrderEntry>(std::move(entry)));
  }
  news_ |= !entries.empty() && end().index < EndOf(reports_[source_]).index;
  return entries_.size() - before;
}

void EntryPull::DropDecided() {
  const OrderMark decided = log_.decided().end();
  const bool was_full = full();
  while (!entries_.empty() && EndOf(*entries_.front()) == decided) entries_.pop_front();
  if (!entries_.empty() && StartOf(*entries_.front()) != decided) Restart();
  news_ |= was_full && !full();
}

void EntryPull::Report(internal::OrderReport& report) const {
  report.set_source(source_.value());
  report.set_pull(attempt_);
  report.set_pulled(end().index.value());
  report.set_pull_is_full(full());
}

}  // namespace epochcast::core
