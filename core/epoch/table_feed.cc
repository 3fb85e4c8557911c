#include "core/epoch/table_feed.h"

#include <algorithm>
#include <utility>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

// About what an entry takes, less its name and values.
constexpr size_t kEntryBytes = 64;

size_t SizeOf(const Holder& holder) { return holder ? holder->size() : 0; }

}  // namespace

void TableFeed::Set(Row& row, std::optional<Stance> stance) {
  const uint64_t version = ++version_;
  const std::optional<Stance> before = std::exchange(row.stance_, std::move(stance));
  const std::optional<Stance>& after = row.stance_;

  row.misled_ = row.misled_.Where([&](Slot peer) { return peers_[peer].ours.through < row.version_; });
  if (before && before->acknowledged.leader && (!after || after->acknowledged != before->acknowledged)) {
    row.misled_.insert(before->acknowledged.leader);
  }
  for (const Slot peer : row.misled_) peers_[peer].misled_until = version;
  if (!before || !after || before->offered() != after->offered() || before->sighted() != after->sighted()) {
    row.holders_version_ = version;
  }

  if (before) changes_.erase(row.version_);
  row.version_ = version;
  changes_.emplace_hint(changes_.end(), version, after ? Change{&row} : Change{nullptr, row.name_});
  if (after) return;
  removals_.push_back(version);
  ForgetOldRemovals();
}

void TableFeed::ForgetOldRemovals() {
  for (; removals_.size() > budgets_.remembered_names; removals_.pop_front()) {
    horizon_ = removals_.front();
    changes_.erase(horizon_);
  }
}

void TableFeed::AddEcho(Slot to, internal::Heartbeat& heartbeat) const {
  const Copy& copy = peers_[to].theirs;
  internal::TableEcho& echo = *heartbeat.mutable_table_echo();
  echo.set_series(copy.series);
  echo.set_through(copy.through);
  echo.set_whole(copy.whole);
}

bool TableFeed::AddPiece(Slot to, uint64_t serial_echo, internal::Heartbeat& heartbeat) {
  Peer& peer = peers_[to];
  // A series is named by the version at its start, and needs no removal from before that.
  if (std::max(peer.ours.through, peer.ours.series) < horizon_) {
    Reached(RarePath::kWholeTableResent);
    peer.ours = {.series = version_};
    peer.awaited_serial = 0;
  }
  internal::TablePiece& piece = *heartbeat.mutable_piece();
  piece.set_series(peer.ours.series);
  piece.set_since(peer.ours.through);
  piece.set_through(peer.ours.through);
  if (serial_echo < peer.awaited_serial && peer.ours.through < peer.awaited_through) {
    piece.set_more(true);
  } else if (AddChanges(peer.ours, piece) > budgets_.table_bytes / 8 || piece.more()) {
    if (piece.more()) Reached(RarePath::kTableSentInPieces);
    piece.set_awaited(true);
    peer.awaited_serial = heartbeat.envelope().serial();
    peer.awaited_through = piece.through();
  }
  return piece.through() >= peer.misled_until;
}

size_t TableFeed::AddChanges(const Copy& copy, internal::TablePiece& piece) const {
  size_t bytes = 0;
  auto next = changes_.upper_bound(copy.through);
  for (; next != changes_.end() && bytes < budgets_.table_bytes; ++next) {
    const auto& [version, change] = *next;
    piece.set_through(version);
    if (change.row == nullptr) {
      piece.add_removed(change.removed);
      bytes += change.removed.size() + 2;
      continue;
    }
    const Row& row = *change.row;
    const bool with_holders = row.holders_version_ > copy.whole;
    internal::ElectionEntry& entry = *piece.add_elections();
    entry.set_name(row.name_);
    row.stance_->ToEntry(with_holders, entry);
    bytes += kEntryBytes + row.name_.size();
    if (with_holders) bytes += SizeOf(row.stance_->offered()) + SizeOf(row.stance_->sighted());
  }
  piece.set_more(next != changes_.end());
  if (!piece.more()) piece.set_through(version_);
  return bytes;
}

TableFeed::Arrival TableFeed::Receive(Slot from, const internal::Heartbeat& heartbeat) {
  Peer& peer = peers_[from];
  const internal::TableEcho& echo = heartbeat.table_echo();
  const bool awaited = peer.ours.through < peer.awaited_through;
  const bool same_series = echo.series() == peer.ours.series;
  peer.ours.through = same_series ? echo.through() : 0;
  peer.ours.whole = same_series ? echo.whole() : 0;
  Arrival arrival{.wants_reply = awaited && peer.ours.through >= peer.awaited_through};
  if (!heartbeat.has_piece()) return arrival;

  const internal::TablePiece& piece = heartbeat.piece();
  Copy& copy = peer.theirs;
  arrival.afresh = piece.series() != copy.series;
  if (piece.since() > (arrival.afresh ? 0 : copy.through)) return {.wants_reply = arrival.wants_reply};
  if (arrival.afresh) copy = {.series = piece.series()};
  arrival.usable = true;
  arrival.news = piece.through() > copy.through;
  arrival.wants_reply |= piece.awaited();
  copy.through = std::max(copy.through, piece.through());
  if (!piece.more()) copy.whole = piece.through();
  return arrival;
}

}  // namespace epochcast::core
