#include "core/broadcast/logs/frontier.h"

namespace epochcast::core {

std::optional<Frontier> Frontier::FromRecord(const internal::FrontierRecord& record) {
  if (record.origins_size() != record.seqs_size()) return std::nullopt;
  std::vector<Position> ends;
  ends.reserve(record.origins_size());
  for (int i = 0; i < record.origins_size(); ++i) ends.push_back({OriginId(record.origins(i)), Seq(record.seqs(i))});
  return Frontier(std::move(ends));
}

Frontier::Frontier(std::vector<Position> positions) {
  // In this order each one lands at the end.
  std::ranges::sort(positions, {}, &Position::origin);
  for (const Position position : positions) Advance(position);
}

internal::FrontierRecord Frontier::ToRecord() const {
  internal::FrontierRecord record;
  for (const Position end : ends_) {
    record.add_origins(end.origin.value());
    record.add_seqs(end.seq.value());
  }
  return record;
}

bool Frontier::Covers(const Frontier& other) const {
  return std::ranges::all_of(other.ends_, [&](Position end) { return Covers(end); });
}

void Frontier::Advance(Position position) {
  if (!position.seq) return;
  const auto found = std::ranges::lower_bound(ends_, position.origin, {}, &Position::origin);
  if (found != ends_.end() && found->origin == position.origin) {
    found->seq = std::max(found->seq, position.seq);
  } else {
    ends_.insert(found, position);
  }
}

void Frontier::Advance(const Frontier& other) {
  for (const Position end : other) Advance(end);
}

Frontier Frontier::Beyond(const Frontier& other) const {
  Frontier beyond;
  for (const Position end : ends_) {
    if (!other.Covers(end)) beyond.ends_.push_back(end);
  }
  return beyond;
}

Frontier Frontier::Within(const Frontier& other) const {
  Frontier both;
  for (const Position end : ends_) both.Advance(Position{end.origin, std::min(end.seq, other[end.origin])});
  return both;
}

}  // namespace epochcast::core
