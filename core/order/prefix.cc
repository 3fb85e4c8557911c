#include "core/order/prefix.h"

#include <algorithm>

namespace epochcast::core {
namespace {

// Each takes a disaster. A cursor in a gap that is no longer listed still fails by its checksum.
constexpr size_t kRememberedGaps = 64;

}  // namespace

Prefix Prefix::FromRecord(const internal::PrefixRecord& record) {
  Prefix prefix;
  prefix.end = OrderMark::FromRecord(record.end());
  for (const internal::PrefixRecord::Log& log : record.logs()) {
    const OriginId origin(log.origin());
    prefix.logs[origin] = {LogMark::FromRecord(log.end()), Seq(log.message_seq()), Index(log.message_index()),
                           Seq(log.refused_seq()), log.stale_era()};
    prefix.frontier.Advance(Position{origin, Seq(log.end().seq())});
    prefix.bytes += log.end().bytes();
  }
  prefix.last_message = OrderMark::FromRecord(record.last_message());
  prefix.last_message_era = record.last_message_era();
  prefix.messages = record.messages();
  prefix.wall_micros = record.wall_micros();
  prefix.has_commands = record.has_commands();
  prefix.era = record.era();
  prefix.losses.assign(record.losses().begin(), record.losses().end());
  prefix.gaps.assign(record.gaps().begin(), record.gaps().end());
  return prefix;
}

internal::PrefixRecord Prefix::ToRecord() const {
  internal::PrefixRecord record;
  end.ToRecord(*record.mutable_end());
  for (const auto& [origin, log] : logs) {
    internal::PrefixRecord::Log& out = *record.add_logs();
    out.set_origin(origin.value());
    log.end.ToRecord(*out.mutable_end());
    out.set_message_seq(log.message_seq.value());
    out.set_message_index(log.message_index.value());
    out.set_refused_seq(log.refused_seq.value());
    out.set_stale_era(log.stale_era);
  }
  last_message.ToRecord(*record.mutable_last_message());
  record.set_last_message_era(last_message_era);
  record.set_messages(messages);
  record.set_wall_micros(wall_micros);
  record.set_has_commands(has_commands);
  *record.mutable_era() = era;
  record.mutable_losses()->Add(losses.begin(), losses.end());
  record.mutable_gaps()->Add(gaps.begin(), gaps.end());
  return record;
}

void Prefix::Extend(const internal::OrderEntry& entry, Index through) {
  const OrderMark entry_end = EndOf(entry);
  if (entry.steps().empty() && entry_end.index - end.index > 1) {
    if (gaps.size() == kRememberedGaps) gaps.erase(gaps.begin());
    gaps.emplace_back().set_after(end.index.value());
    gaps.back().set_before(entry_end.index.value());
  }
  Index at = end.index;
  for (const internal::Step& step : entry.steps()) {
    if (entry.cut()) {
      Add(step, step.count(), entry_end);
    } else if (const uint64_t count = std::min(step.count(), through - at); count != 0) {
      at = at + count;
      Add(step, count, {at, entry_end.checksum});
    }
  }
  for (const internal::RefusedSpan& span : entry.refused()) {
    Seq& refused_seq = logs[OriginId(span.origin())].refused_seq;
    refused_seq = std::max(refused_seq, Seq(span.first_seq() + span.count() - 1));
  }
  losses.insert(losses.end(), entry.losses().begin(), entry.losses().end());
  if (entry.has_era()) era = entry.era();
  end = {std::min(entry_end.index, through), entry_end.checksum};
}

void Prefix::Add(const internal::Step& step, uint64_t count, OrderMark mark) {
  Log& log = logs[OriginId(step.origin())];
  if (count == step.count()) {
    bytes += step.end().bytes() - log.end.bytes;
    log.end = LogMark::FromRecord(step.end());
  }
  log.end.seq = FirstOf(step) + (count - 1);
  frontier.Advance(Position{OriginId(step.origin()), log.end.seq});

  has_commands |= step.kind() == internal::STEP_KIND_COMMANDS;
  if (step.kind() == internal::STEP_KIND_STALE) log.stale_era = era.number();
  if (step.kind() != internal::STEP_KIND_UNSPECIFIED) return;
  log.message_seq = log.end.seq;
  log.message_index = mark.index;
  last_message = mark;
  last_message_era = era.number();
  messages += count;
  wall_micros = std::max(wall_micros, step.wall_micros());
}

const Prefix::Log& Prefix::operator[](OriginId origin) const {
  static const Log kEmpty;
  const auto found = logs.find(origin);
  return found == logs.end() ? kEmpty : found->second;
}

bool Prefix::InGap(Index index) const {
  return std::ranges::any_of(
      gaps, [&](const auto& gap) { return gap.after() < index.value() && index.value() < gap.before(); });
}

}  // namespace epochcast::core
