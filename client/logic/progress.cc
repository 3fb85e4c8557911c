#include "client/logic/progress.h"

#include <iterator>
#include <utility>

#include "client/logic/resume_point.h"

namespace epochcast::client {

void Progress::OnResponse(uint64_t received, const std::string& cursor) {
  received_ = received;
  received_cursor_ = cursor;
  PassResponse();
}

void Progress::OnDone(uint64_t ordinal, const std::shared_ptr<const std::string>& stem, uint64_t seq) {
  const auto next = runs_.upper_bound(ordinal);
  Run& previous = next == runs_.begin() ? done_ : std::prev(next)->second;
  if (ordinal < previous.end) return;
  Run& run = ordinal == previous.end ? previous : runs_[ordinal];
  run.end = ordinal + 1;
  run.stem = stem;
  run.seq = seq;
  if (next != runs_.end() && next->first == run.end) {
    run = std::move(next->second);
    runs_.erase(next);
  }
  PassResponse();
}

void Progress::PassResponse() {
  if (done_.end != received_) return;
  done_.stem = nullptr;
  passed_cursor_ = received_cursor_;
}

std::string Progress::Cursor() const { return done_.stem ? CompleteStem(*done_.stem, done_.seq) : passed_cursor_; }

}  // namespace epochcast::client
