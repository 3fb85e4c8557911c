#include "core/broadcast/logs/replay.h"

#include <algorithm>

namespace epochcast::core {

void Replay::Aim(const Frontier& limit) {
  std::vector<Head> heads;
  auto known = heads_.begin();
  for (const Position end : limit) {
    if (at_.Covers(end)) continue;
    while (known != heads_.end() && known->limit.origin < end.origin) ++known;
    const bool has_batch = known != heads_.end() && known->limit.origin == end.origin;
    heads.push_back({end, has_batch ? std::move(known->batch) : nullptr});
  }
  heads_ = std::move(heads);
}

BatchPtr Replay::Next(absl::FunctionRef<bool(const internal::BatchHeader&)> admitted) {
  const Head* oldest = nullptr;
  for (Head& head : heads_) {
    if (!head.batch) head.batch = logs_.batches().Peek({head.limit.origin, at_[head.limit.origin] + 1});
    const internal::BatchHeader& header = head.batch->header();
    if (oldest != nullptr && oldest->batch->header().wall_micros() <= header.wall_micros()) continue;
    if (EndOf(*head.batch).seq <= head.limit.seq && logs_.DependenciesMet(header, at_) && admitted(header)) {
      oldest = &head;
    }
  }
  return oldest == nullptr ? nullptr : oldest->batch;
}

void Replay::Pass(Position through) {
  at_.Advance(through);
  const auto head = std::ranges::lower_bound(heads_, through.origin, {}, [](const Head& h) { return h.limit.origin; });
  if (through.seq >= head->limit.seq) {
    heads_.erase(head);
  } else if (through.seq >= EndOf(*head->batch).seq) {
    head->batch = nullptr;
  }
}

void Replay::Skip(Position through) {
  if (at_.Covers(through)) return;
  at_.Advance(through);
  heads_.clear();
}

void Replay::Rest() {
  for (Head& head : heads_) {
    if (head.batch && !head.batch->body().empty()) head.batch = nullptr;
  }
}

}  // namespace epochcast::core
