#include "core/order/judge.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "core/broadcast/logs/payloads.h"
#include "core/coverage.h"
#include "core/limits.h"

namespace epochcast::core {
namespace {

using internal::Command;
using internal::Refusal;

constexpr Refusal kAccepted = internal::REFUSAL_UNSPECIFIED;

// Deleted names are remembered in a fixed number of buckets. A deletion seldom overtakes another name's creation.
std::string BucketOf(const std::string& name) { return {static_cast<char>(XXH3_64bits(name.data(), name.size()))}; }

}  // namespace

void Judge::Weigh(const internal::Batch& batch, Index first) {
  Position at{OriginId(batch.header().origin()), Seq(batch.header().first_seq())};
  if (batch.header().commands()) {
    for (std::string_view body = batch.body(); !body.empty(); ++at.seq, ++first) {
      Command command;
      const Refusal refusal =
          ParseRecord(TakePayload(body), command) ? Run(command, first) : internal::REFUSAL_OVERTAKEN;
      if (refusal != kAccepted) Refuse(at, 1, refusal);
    }
    return;
  }
  for (const internal::Run& run : batch.header().runs()) {
    if (run.fence() != 0 && !HasFence(Index(run.fence()))) {
      Reached(RarePath::kMessageFencedOut);
      Refuse(at, run.count(), internal::REFUSAL_FENCED_OUT);
    }
    at.seq = at.seq + run.count();
  }
}

void Judge::Refuse(Position first, uint64_t count, Refusal refusal) {
  auto& spans = *entry_.mutable_refused();
  internal::RefusedSpan* span = spans.empty() ? nullptr : &*spans.rbegin();
  if (span == nullptr || span->refusal() != refusal ||
      first != Position{OriginId(span->origin()), Seq(span->first_seq() + span->count())}) {
    span = spans.Add();
    span->set_origin(first.origin.value());
    span->set_first_seq(first.seq.value());
    span->set_refusal(refusal);
    span->set_era(log_.decided().prefix().era.number());
  }
  span->set_count(span->count() + count);
}

void Judge::Finish() {
  for (auto& [key, value] : changed_) {
    internal::TableRow& row = *entry_.add_rows();
    row.set_key(key);
    row.set_value(std::move(value));
  }
}

Refusal Judge::Run(const Command& command, Index index) {
  // It was sent in a past that the cluster has since lost.
  if (Index(command.seen()) < log_.decided().prefix().last_gap_end()) return internal::REFUSAL_OVERTAKEN;
  switch (command.verb()) {
    case Command::VERB_RAISE_FENCE:
      return RaiseFence(command, index);
    case Command::VERB_DELETE_FENCE: {
      const auto row = Find<internal::FenceRow>(RowKind::kFence, command.name());
      return row ? Delete(RowKind::kFence, command, Index(row->index()), index) : kAccepted;
    }
    case Command::VERB_CREATE_CURSOR:
    case Command::VERB_SET_CURSOR:
      return SetCursor(command, index);
    case Command::VERB_SAVE_CURSOR:
      return SaveCursor(command);
    case Command::VERB_DELETE_CURSOR: {
      const auto row = Find<internal::CursorRow>(RowKind::kCursor, command.name());
      return row ? Delete(RowKind::kCursor, command, Index(row->since()), index) : kAccepted;
    }
    default:
      return internal::REFUSAL_OVERTAKEN;
  }
}

// A fence is known by the index at which it was raised, so one that has been passed or deleted never comes back.
Refusal Judge::RaiseFence(const Command& command, Index index) {
  if (const auto old = Find<internal::FenceRow>(RowKind::kFence, command.name())) {
    if (command.token() <= old->token())
      return command.token() == old->token() ? kAccepted : internal::REFUSAL_FENCED_OUT;
  } else if (const Refusal refusal = CheckNewRow(RowKind::kFence, command); refusal != kAccepted) {
    return refusal;
  }
  internal::FenceRow row;
  row.set_token(command.token());
  row.set_index(index.value());
  Put(RowKey(RowKind::kFence, command.name()), row.SerializeAsString());
  return kAccepted;
}

Refusal Judge::SetCursor(const Command& command, Index index) {
  if (const auto old = Find<internal::CursorRow>(RowKind::kCursor, command.name())) {
    if (command.verb() == Command::VERB_CREATE_CURSOR) return kAccepted;
    if (command.seen() < old->since()) return internal::REFUSAL_OVERTAKEN;
  } else if (const Refusal refusal = CheckNewRow(RowKind::kCursor, command); refusal != kAccepted) {
    return refusal;
  }
  internal::CursorRow row;
  *row.mutable_cursor() = command.cursor();
  row.set_since(index.value());
  return PutCursor(command.name(), std::move(row));
}

// Saves merge, so it does not matter in which order they arrive.
Refusal Judge::SaveCursor(const Command& command) {
  if (command.fence() != 0 && !HasFence(Index(command.fence()))) return internal::REFUSAL_FENCED_OUT;
  auto row = Find<internal::CursorRow>(RowKind::kCursor, command.name());
  if (!row || command.seen() < row->since()) return internal::REFUSAL_OVERTAKEN;

  Frontier ahead = Frontier::FromRecord(row->cursor().frontier()).value_or(Frontier());
  ahead.Advance(Frontier::FromRecord(command.cursor().frontier()).value_or(Frontier()));
  const bool has_begun = command.cursor().first_index() == 0 && !command.cursor().has_first_wall_micros();
  if (std::pair(command.cursor().index(), has_begun) > std::pair(row->cursor().index(), false)) {
    *row->mutable_cursor() = command.cursor();
  }
  *row->mutable_cursor()->mutable_frontier() = ahead.ToRecord();
  return PutCursor(command.name(), std::move(*row));
}

Refusal Judge::Delete(RowKind kind, const Command& command, Index since, Index index) {
  if (Index(command.seen()) < since) return internal::REFUSAL_OVERTAKEN;
  Put(RowKey(kind, command.name()), {});
  internal::NumberRecord deletion;
  deletion.set_value(index.value());
  Put(RowKey(RowKind::kDeletion, BucketOf(command.name())), deletion.SerializeAsString());
  return kAccepted;
}

Refusal Judge::CheckNewRow(RowKind kind, const Command& command) const {
  // A late command must not revive what was deleted.
  const auto deletion = Find<internal::NumberRecord>(RowKind::kDeletion, BucketOf(command.name()));
  if (deletion && command.seen() < deletion->value()) return internal::REFUSAL_OVERTAKEN;
  size_t rows = log_.table().count(kind);
  for (const auto& [key, value] : changed_) {
    if (key.front() == static_cast<char>(kind)) rows = rows + !value.empty() - !log_.table().ValueOf(key).empty();
  }
  return rows < kMaxRowsOfAKind ? kAccepted : internal::REFUSAL_TABLE_FULL;
}

Refusal Judge::PutCursor(const std::string& name, internal::CursorRow row) {
  const DecidedLog& decided = log_.decided();
  internal::CursorRecord& cursor = *row.mutable_cursor();
  if (const Index index(cursor.index()); decided.base().end.index <= index && index <= decided.end().index) {
    const Prefix prefix = decided.PrefixAt(index);
    row.set_messages(prefix.messages);
    *cursor.mutable_frontier() =
        Frontier::FromRecord(cursor.frontier()).value_or(Frontier()).Beyond(prefix.frontier).ToRecord();
  }
  const std::string key = RowKey(RowKind::kCursor, name);
  std::string value = row.SerializeAsString();
  // Only cursors of causal streams and of format 1 can be long.
  const bool grows_long = value.size() > std::max<size_t>(ValueOf(key).size(), kKiB / 4);
  if (grows_long && log_.table().bytes() + changed_bytes_ > kMaxTableBytes) return internal::REFUSAL_TABLE_FULL;
  Put(key, std::move(value));
  return kAccepted;
}

bool Judge::HasFence(Index index) const {
  return (log_.table().HasFence(index) || raised_.contains(index)) && !lowered_.contains(index);
}

std::string_view Judge::ValueOf(const std::string& key) const {
  const auto changed = changed_.find(key);
  return changed == changed_.end() ? log_.table().ValueOf(key) : changed->second;
}

template <class Row>
std::optional<Row> Judge::Find(RowKind kind, std::string_view name) const {
  return ParseRow<Row>(ValueOf(RowKey(kind, name)));
}

void Judge::Put(const std::string& key, std::string value) {
  if (const Index fence = FenceIn(key, ValueOf(key))) lowered_.insert(fence);
  if (const Index fence = FenceIn(key, value)) raised_.insert(fence);
  changed_bytes_ += key.size() + value.size();
  changed_[key] = std::move(value);
}

}  // namespace epochcast::core
