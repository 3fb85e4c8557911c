#include "core/broadcast/reading/walk.h"

#include <algorithm>

namespace epochcast::core {

std::optional<Walk::Stop> Walk::NextInOrder(size_t& steps, size_t budget) {
  for (; !at_end_of_order() && steps < budget; ++steps) {
    if (!entry_ || EndOf(*entry_).index <= walked_) entry_ = decided_.EntryAfter(walked_);
    if (std::optional<Stop> stop = entry_->cut() ? NextInCut() : NextInSteps()) return stop;
    walked_ = EndOf(*entry_).index;
  }
  return std::nullopt;
}

std::optional<Walk::Stop> Walk::NextInCut() {
  if (cut_.empty()) {
    for (const internal::Step& step : entry_->steps()) cut_.Advance(EndOf(step));
    aimed_ = false;
  }
  if (!cursor_.first_index) {
    if (std::optional<Stop> stop = NextOfReplay(cut_, [](const auto&) { return true; })) return stop;
  }
  for (const Position end : cut_) replay_.Skip(end);
  cursor_.ahead = cursor_.ahead.Beyond(std::exchange(cut_, {}));
  cursor_.prefix = EndOf(*entry_);
  aimed_ = false;
  return std::nullopt;
}

std::optional<Walk::Stop> Walk::NextInSteps() {
  const uint64_t checksum = EndOf(*entry_).checksum;
  Index end = StartOf(*entry_).index;
  for (const internal::Step& step : entry_->steps()) {
    end = end + step.count();
    if (end <= walked_) continue;
    const Position last = EndOf(step);
    if (step.kind() != internal::STEP_KIND_UNSPECIFIED) {
      PassInOrder(last, end);
      continue;
    }
    if (const Seq covered = std::min(at()[last.origin], last.seq); last.seq - covered < end - walked_) {
      PassInOrder({last.origin, covered}, end - (last.seq - covered));
      cursor_.prefix = {walked_, checksum};
    }
    if (walked_ == end) continue;
    const Seq first = last.seq - (end - walked_) + 1;
    return Stop{logs_.batches().Peek({last.origin, first}), {walked_ + 1, checksum}, first};
  }
  return std::nullopt;
}

std::optional<Walk::Stop> Walk::NextBeyondOrder(Filter admitted) { return NextOfReplay(logs_.delivered(), admitted); }

std::optional<Walk::Stop> Walk::NextOfReplay(const Frontier& limit, Filter admitted) {
  if (!std::exchange(aimed_, true)) replay_.Aim(limit);
  BatchPtr batch = replay_.Next(admitted);
  if (!batch) return std::nullopt;
  const Seq first = at()[OriginId(batch->header().origin())] + 1;
  return Stop{std::move(batch), {}, first};
}

void Walk::Pass(const Stop& stop, Seq through) {
  const Position last{OriginId(stop.batch->header().origin()), through};
  if (stop.mark.index) {
    PassInOrder(last, stop.mark.index + (through - stop.first));
    cursor_.prefix = {walked_, stop.mark.checksum};
    return;
  }
  replay_.Pass(last);
  if (!stop.batch->header().commands()) cursor_.ahead.Advance(last);
}

// A cursor keeps a position only until its prefix covers it.
void Walk::PassInOrder(Position through, Index index) {
  replay_.Skip(through);
  aimed_ = false;
  walked_ = index;
  if (!cursor_.ahead.empty()) cursor_.ahead = cursor_.ahead.Beyond(Frontier({through}));
}

void Walk::StopSeeking() {
  cursor_.first_index = {};
  cursor_.first_wall_micros.reset();
}

void Walk::Rest() {
  replay_.Rest();
  aimed_ = false;
  entry_.reset();
}

}  // namespace epochcast::core
