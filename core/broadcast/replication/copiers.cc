#include "core/broadcast/replication/copiers.h"

#include <algorithm>
#include <utility>

namespace epochcast::core {
namespace {

// Long enough for the largest batch to cross a slow link.
constexpr int kLeasesOfPatience = 60;

}  // namespace

void Copiers::OnMessage(Slot from, const internal::Replication& message, Instant now) {
  Copier& copier = copiers_[from];
  if (message.has_snapshot_request()) copier.asked_at = now;
  const Index decided = DecidedBy(order_.reports()[from]).index;
  const std::tuple progress(
      decided.value(), message.settled_bytes(),
      message.has_snapshot_request() ? message.snapshot_request().resume_key() : std::get<2>(copier.progress));
  if (std::exchange(copier.progress, progress) != progress || decided >= order_.decided().end().index) {
    copier.moved_at = now;
  }
  if (message.room() == internal::ROOM_NONE) copier.moved_at = kLongAgo;
}

std::optional<Index> Copiers::KeepAfter(Instant now) const {
  const Instant lately = now - kLeasesOfPatience * config_.lease;
  const Index base = order_.decided().base().end.index;
  std::optional<Index> lowest;
  for (const Slot peer : membership_.hears()) {
    const Copier& copier = copiers_[peer];
    const Index decided = DecidedBy(order_.reports()[peer]).index;
    if (copier.moved_at < lately || (decided < base && copier.asked_at < lately)) continue;
    lowest = std::min(lowest.value_or(decided), decided);
  }
  return lowest;
}

}  // namespace epochcast::core
