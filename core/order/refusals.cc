#include "core/order/refusals.h"

#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

namespace {

bool Contains(const internal::RefusedSpan& span, Position position) {
  return OriginId(span.origin()) == position.origin && Seq(span.first_seq()) <= position.seq &&
         position.seq - Seq(span.first_seq()) < span.count();
}

}  // namespace

void Refusals::Add(const internal::RefusedSpan& span, Write& out) {
  const std::pair last(OriginId(span.origin()), Seq(span.first_seq() + span.count() - 1));
  out.Put(keys::Of(Kind::kRefusal, last.first, last.second), span.SerializeAsString());
  for (; !by_write_.empty() && by_write_.front().first <= writes_.synced(); by_write_.pop_front()) {
    recent_.erase(by_write_.front().second);
  }
  by_write_.emplace_back(writes_.next(), last);
  recent_[last] = span;
}

void Refusals::Clear(Write& out) {
  out.EraseRange(keys::Of(Kind::kRefusal), keys::Past(Kind::kRefusal));
  recent_.clear();
  by_write_.clear();
}

internal::Refusal Refusals::Of(Position position) const {
  if (position.seq > decided_.prefix()[position.origin].refused_seq) return internal::REFUSAL_UNSPECIFIED;
  const auto recent = recent_.lower_bound({position.origin, position.seq});
  if (recent != recent_.end() && Contains(recent->second, position)) return recent->second.refusal();
  const auto span = LoadFirst<internal::RefusedSpan>(store_, keys::Of(Kind::kRefusal, position.origin.value()),
                                                     keys::Of(Kind::kRefusal, position.origin, position.seq));
  return span && Contains(*span, position) ? span->refusal() : internal::REFUSAL_UNSPECIFIED;
}

}  // namespace epochcast::core
