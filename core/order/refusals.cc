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
  out.Put(keys::Of(Kind::kRefusal, OriginId(span.origin()), Seq(span.first_seq() + span.count() - 1)),
          span.SerializeAsString());
  while (!unsynced_.empty() && unsynced_.front().first <= writes_.synced()) unsynced_.pop_front();
  unsynced_.emplace_back(writes_.next(), span);
}

void Refusals::Clear(Write& out) {
  out.EraseRange(keys::Of(Kind::kRefusal), keys::Past(Kind::kRefusal));
  unsynced_.clear();
}

internal::Refusal Refusals::Of(Position position) const {
  if (position.seq > decided_.prefix()[position.origin].refused_seq) return internal::REFUSAL_UNSPECIFIED;
  for (const auto& [write, span] : unsynced_) {
    if (Contains(span, position)) return span.refusal();
  }
  const auto span = LoadFirst<internal::RefusedSpan>(store_, keys::Of(Kind::kRefusal, position.origin.value()),
                                                     keys::Of(Kind::kRefusal, position.origin, position.seq));
  return span && Contains(*span, position) ? span->refusal() : internal::REFUSAL_UNSPECIFIED;
}

}  // namespace epochcast::core
