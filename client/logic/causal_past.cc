#include "client/logic/causal_past.h"

#include <algorithm>
#include <utility>

namespace epochcast::client {

void CausalPast::NoteRead(uint64_t origin, uint64_t seq, uint64_t index) {
  if (index != 0) {
    index_ = std::max(index_, index);
    index_unnamed_ |= index > named_index_;
  } else if (Seen& seen = origins_[origin]; seq > seen.seq) {
    seen = {.seq = seq, .unnamed = true};
    origins_unnamed_ = true;
  }
}

void CausalPast::OnResponse(const v1::BroadcastStreamResponse& response) {
  for (const v1::Acknowledgement& run : response.acknowledgements()) {
    if (run.count() == 0 || run.fenced_out()) continue;
    if (run.first_index() != 0) {
      index_ = std::max(index_, run.first_index() + run.count() - 1);
    } else {
      uint64_t& seq = origins_[run.origin()].seq;
      seq = std::max(seq, run.first_seq() + run.count() - 1);
    }
  }
  index_ = std::max(index_, response.folded().index());
  for (const v1::Position& covered : response.folded().positions()) {
    const auto seen = origins_.find(covered.origin());
    if (seen == origins_.end() || seen->second.seq > covered.seq()) continue;
    index_unnamed_ |= seen->second.unnamed;
    origins_.erase(seen);
  }
}

void CausalPast::OnStreamOpened() {
  for (auto& [origin, seen] : origins_) seen.unnamed = true;
  origins_unnamed_ = index_unnamed_ = true;
  named_index_ = 0;
}

void CausalPast::Name(v1::Publication& publication) {
  if (std::exchange(index_unnamed_, false)) publication.set_after_index(named_index_ = index_);
  if (!std::exchange(origins_unnamed_, false)) return;
  for (auto& [origin, seen] : origins_) {
    if (!std::exchange(seen.unnamed, false)) continue;
    v1::Position* position = publication.add_after_positions();
    position->set_origin(origin);
    position->set_seq(seen.seq);
  }
}

}  // namespace epochcast::client
