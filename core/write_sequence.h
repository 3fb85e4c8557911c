#pragma once

#include <deque>

#include "core/check.h"
#include "core/ids.h"
#include "core/time.h"

namespace epochcast::core {

// Numbers one lane's writes, and knows how far they are synced. Whatever depends on a write waits for its number.
class WriteSequence {
 public:
  // The id that the write being put together will have.
  WriteId next() const { return synced_ + submitted_at_.size() + 1; }
  WriteId synced() const { return synced_; }
  // When the oldest write that is still under way began.
  Instant writing_since() const { return submitted_at_.empty() ? kNever : submitted_at_.front(); }

  // The write being put together is complete. Returns its id.
  WriteId Submit(Instant now) {
    submitted_at_.push_back(now);
    return next() - 1;
  }

  // Every write through `id` is synced.
  void OnSynced(WriteId id) {
    Check(id < next(), "a write is synced only after it was submitted");
    for (; synced_ < id; ++synced_) submitted_at_.pop_front();
  }

 private:
  WriteId synced_;
  std::deque<Instant> submitted_at_;
};

}  // namespace epochcast::core
